//! Who may use a file that takes the place of another: nobody who could not use the old one.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

/// Gives `file` the owner, the access control list and the mode of the file at `old_path`.
pub fn inherit(file: &File, old_path: &Path, old: &Metadata) -> io::Result<()> {
    // Only root may give a file away, and only a member of a group may give it to that.
    let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    #[cfg(target_os = "linux")]
    linux::copy_access_lists(file, old_path)?;
    let new = file.metadata()?;
    let mode = if new.gid() == old.gid() { old.mode() } else { for_another_group(old.mode()) };
    if new.mode() == mode { Ok(()) } else { file.set_permissions(Permissions::from_mode(mode)) }
}

/// The members of another group get only what everybody had. In an access control list these bits are the mask.
fn for_another_group(mode: u32) -> u32 {
    const GROUP: u32 = 0o070;
    (mode & !GROUP) | (mode & (mode << 3) & GROUP)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};
    use rustix::io::Errno;

    const POSIX_LIST: &str = "system.posix_acl_access";
    const NFS_LIST: &str = "system.nfs4_acl";
    const SECURITY_LABEL: &str = "security.selinux";
    /// That of the value of an extended attribute.
    const MOST_BYTES: usize = 64 << 10;

    pub fn copy_access_lists(file: &File, old_path: &Path) -> io::Result<()> {
        let mut value = vec![0; MOST_BYTES];
        let mut copy = |name: &str| match getxattr(old_path, name, &mut value[..]) {
            Ok(length) => fsetxattr(file, name, &value[..length], XattrFlags::empty()).map(|()| true),
            Err(Errno::NODATA | Errno::NOTSUP) => Ok(false),
            Err(error) => Err(error),
        };
        let failed = |error: Errno| io::Error::other(format!("its access control list cannot be kept: {error}"));
        if !copy(POSIX_LIST).map_err(failed)? {
            // A new file gets the default list of its folder, which the old file may have been rid of.
            match fremovexattr(file, POSIX_LIST) {
                Ok(()) | Err(Errno::NODATA | Errno::NOTSUP) => {}
                // A file system that shows one owner for all files lets nobody else touch a list, even an absent one.
                Err(Errno::PERM | Errno::ACCESS) => {}
                Err(error) => return Err(failed(error)),
            }
        }
        copy(NFS_LIST).map_err(failed)?;
        // The policy decides whether a process may label a file.
        let _ = copy(SECURITY_LABEL);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn another_group_gets_only_what_everybody_had() {
        assert_eq!([0o660, 0o664, 0o604].map(super::for_another_group), [0o600, 0o644, 0o604]);
    }
}

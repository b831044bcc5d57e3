//! Whole files on FTP, SFTP and S3 servers: finding, downloading, and uploading aside to be published later.

mod footprint;
mod ftp;
mod location;
mod s3;
mod server;
mod sftp;
mod ssh;
mod staged;
mod trust;

pub use location::{Location, is_remote, shown};
pub use server::Server;
pub use staged::Staged;

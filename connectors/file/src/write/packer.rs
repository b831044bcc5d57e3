//! Encoding and compressing a piece by itself, so that partitions can do both.

use std::io::{self, Write};

use flate2::write::GzEncoder;
use longshore_model::{Error, Result};
use zstd::zstd_safe::CParameter;

use crate::format::{Compression, TextEncoding};

pub struct Packer {
    encoding: TextEncoding,
    compression: Compression,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Packer {
    pub fn new(encoding: TextEncoding, compression: Compression) -> Self {
        Self { encoding, compression, zstd: None }
    }

    pub fn is_plain(&self) -> bool {
        self.compression == Compression::None && !self.encoding.is_ebcdic()
    }

    /// `text` is UTF-8, unless that is the encoding: then it may be any bytes.
    pub fn pack(&mut self, text: Vec<u8>) -> Result<Vec<u8>> {
        self.compress(self.encoding.encode(text)?).map_err(Error::internal)
    }

    /// A whole gzip member or zstd frame. Both formats define a file as any number of these.
    fn compress(&mut self, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        match self.compression {
            Compression::None => Ok(bytes),
            Compression::Gzip => {
                let mut gzip = GzEncoder::new(Vec::with_capacity(bytes.len() / 3), flate2::Compression::default());
                gzip.write_all(&bytes)?;
                gzip.finish()
            }
            Compression::Zstd => {
                let zstd = self.zstd.get_or_insert_default();
                zstd.set_parameter(CParameter::ChecksumFlag(true))?;
                zstd.compress(&bytes)
            }
        }
    }
}

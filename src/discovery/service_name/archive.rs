//! An entry of a JVM's class path: a jar or a folder.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, FileReader, RECOMMENDED_BUFFER_SIZE, ZipArchive};
use rustix::fs::OFlags;

use crate::problem::optional;
use crate::target::process::Process;

/// How much of a file is read, and how many of a jar's entries are looked at.
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_ENTRIES: usize = 500_000;

pub enum Archive<'a> {
    Folder(&'a Process, PathBuf),
    Jar(ZipArchive<FileReader>),
}

impl<'a> Archive<'a> {
    pub fn open(process: &'a Process, path: &Path) -> io::Result<Self> {
        if process.open_in_root(path, OFlags::PATH)?.metadata()?.is_dir() {
            return Ok(Self::Folder(process, path.to_owned()));
        }
        let jar = ZipArchive::from_file(process.open_regular(path)?, &mut vec![0; RECOMMENDED_BUFFER_SIZE]);
        jar.map(Self::Jar).map_err(io::Error::other)
    }

    /// `None` if it has no such file, or is damaged.
    pub fn read(&self, name: &str) -> io::Result<Option<String>> {
        Ok(self.read_all(&[name.to_owned()])?.pop().map(|(_, text)| text))
    }

    /// Those of the files that it has, with their names, in the order of `names`.
    pub fn read_all<'n>(&self, names: &'n [String]) -> io::Result<Vec<(&'n String, String)>> {
        let mut found = Vec::new();
        match self {
            Self::Folder(process, folder) => {
                for name in names {
                    let text = optional(process.open_regular(&folder.join(name)).and_then(text_of))?;
                    found.extend(text.map(|text| (name, text)));
                }
            }
            Self::Jar(jar) => {
                found = files_in(jar, names).unwrap_or_default();
                found.sort_by_key(|(name, _)| names.iter().position(|wanted| wanted == *name));
            }
        }
        Ok(found)
    }
}

fn files_in<'n>(jar: &ZipArchive<FileReader>, names: &'n [String]) -> anyhow::Result<Vec<(&'n String, String)>> {
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let (mut entries, mut found) = (jar.entries(&mut buffer), Vec::<(&String, String)>::new());
    for _ in 0..MAX_ENTRIES {
        let Some(entry) = entries.next_entry()? else { break };
        let is_wanted = |name: &&String| name.as_bytes() == entry.file_path().as_bytes();
        let is_new = |name: &&String| found.iter().all(|(known, _)| known != name);
        let Some(name) = names.iter().find(is_wanted).filter(is_new) else { continue };
        let data = jar.get_entry(entry.wayfinder())?;
        let text = match entry.compression_method() {
            CompressionMethod::STORE => text_of(data.reader())?,
            _ => text_of(DeflateDecoder::new(data.reader()))?,
        };
        found.push((name, text));
    }
    Ok(found)
}

fn text_of(file: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

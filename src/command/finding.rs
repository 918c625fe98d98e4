//! Finding the host's files.

use std::collections::BTreeSet;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User, geteuid};

use crate::host::viewing::{self, View};

pub struct Pool {
    pub name: String,
    pub user: String,
    pub is_own: bool,
    pub folder: PathBuf,
    pub file: PathBuf,
    pub view: View,
}

#[derive(Default)]
pub struct Survey {
    /// In order of user and name.
    pub pools: Vec<Pool>,
    /// Those that could be read.
    pub folders: Vec<PathBuf>,
    /// What could not be read, and why.
    pub faults: Vec<String>,
}

impl Survey {
    /// Without `folders`, it looks in every folder that it can find and may read.
    pub fn take(folders: &[PathBuf]) -> Self {
        let mut survey = Self::default();
        let found = if folders.is_empty() { find_folders() } else { folders.iter().cloned().collect() };
        for folder in found {
            match folder.read_dir() {
                Ok(entries) => {
                    entries.flatten().for_each(|entry| survey.read(&folder, &entry.path()));
                    survey.folders.push(folder);
                }
                Err(error) if folders.is_empty() && matches!(error.kind(), PermissionDenied | NotFound) => {}
                Err(error) if error.kind() == PermissionDenied => {
                    survey.faults.push(format!("{}: {error}. Run as its owner, or as root.", folder.display()));
                }
                Err(error) => survey.faults.push(format!("{}: {error}", folder.display())),
            }
        }
        survey.pools.sort_by(|one, other| (&one.user, &one.name).cmp(&(&other.user, &other.name)));
        survey
    }

    fn read(&mut self, folder: &Path, file: &Path) {
        match viewing::view(file) {
            Ok(None) => {}
            Ok(Some(view)) => {
                let owner = Uid::from_raw(view.owner);
                let user = User::from_uid(owner).ok().flatten().map_or_else(|| owner.to_string(), |user| user.name);
                let name = String::from_utf8_lossy(&view.name).into();
                let (folder, file) = (folder.into(), file.into());
                self.pools.push(Pool { name, user, is_own: owner == geteuid(), folder, file, view });
            }
            Err(error) => self.faults.push(format!("{}: {error}", file.display())),
        }
    }
}

/// The users' default folders, and those in which a process has a file open. No setting of PHP's could name them all.
fn find_folders() -> BTreeSet<PathBuf> {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let defaults = entries(Path::new(viewing::DEFAULT_PARENT)).filter(|path| viewing::is_default_folder(path));
    let open_files = entries(Path::new("/proc")).flat_map(|process| entries(&process.join("fd")).collect::<Vec<_>>());
    let in_use = open_files.filter_map(|link| link.read_link().ok()).filter(|file| viewing::is_pool_file(file));
    defaults.chain(in_use.filter_map(|file| file.parent().map(Path::to_path_buf))).collect()
}

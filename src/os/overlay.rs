//! Overlays, which show folders as one and keep every change to them in a folder of its own.
//!
//! Two mounts of one overlay would not see each other's changes. So each is mounted once, in the
//! [team's namespaces](super::namespaces), and every command and file tool goes through that mount.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, SFlag, mknod};
use serde::{Deserialize, Serialize};

use super::fs::path_through;
use super::mounts::mount_new;
use super::namespaces::path_from_outside;
use crate::protocol::TeamNamespaces;

/// `userxattr` is what allows the mount without root. Without `volatile`, unmounting would wait for
/// the whole disk to be synced.
const OPTIONS: &str = "userxattr,index=off,volatile";

/// The folders that the kernel makes in a work folder, with no permissions at all.
const KERNELS_FOLDERS: [&str; 3] = ["work", "work/incompat", "work/incompat/volatile"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overlay {
    /// The folders that are shown and never written, the topmost first.
    pub lower: Vec<PathBuf>,
    /// The folder that lies on top of those and takes every change.
    pub upper: PathBuf,
    /// The folder for the mount point and the kernel's scratch files, on the same disk as `upper`.
    pub folder: PathBuf,
}

impl Overlay {
    /// Where the overlay shows in the team's namespaces. Outside them, this is an empty folder, and
    /// removing it there unmounts the overlay.
    pub fn mount_point(&self) -> PathBuf {
        self.folder.join("merged")
    }

    /// Whether the overlay is mounted, as a process outside the namespaces can tell.
    pub fn is_mounted_in(&self, namespaces: &TeamNamespaces) -> bool {
        is_mount_point(&path_from_outside(namespaces, &self.mount_point()))
    }

    /// Mounts the overlay unless it is mounted. This process must be in the team's namespaces.
    pub(super) fn mount(&self) -> io::Result<()> {
        self.create_folders()?;
        let one_mount_at_a_time = File::open(&self.folder)?;
        one_mount_at_a_time.lock()?;
        if is_mount_point(&self.mount_point()) {
            return Ok(());
        }

        // The kernel refuses the work folder of an earlier volatile mount.
        let work = self.folder.join("work");
        if work.try_exists()? {
            fs::remove_dir_all(&work)?;
        }
        create_folder(&work)?;
        self.mount_with(&work)?;

        // Otherwise the user could not remove the team's folder with `rm -r`.
        for folder in KERNELS_FOLDERS {
            fs::set_permissions(work.join(folder), Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    pub(super) fn create_folders(&self) -> io::Result<()> {
        create_folder(&self.mount_point())?;
        create_folder(&self.upper)
    }

    /// The folders are named by descriptors, since the options cannot hold every path.
    fn mount_with(&self, work: &Path) -> io::Result<()> {
        let name = |folder: &File| path_through(folder).display().to_string();
        let lower: Vec<File> = self
            .lower
            .iter()
            .map(File::open)
            .collect::<Result<_, _>>()?;
        let upper = File::open(&self.upper)?;
        let work = File::open(work)?;

        let options = format!(
            "lowerdir={},upperdir={},workdir={},{OPTIONS}",
            Vec::from_iter(lower.iter().map(name)).join(":"),
            name(&upper),
            name(&work)
        );
        mount_new("overlay", &self.mount_point(), MsFlags::MS_NODEV, &options)
    }
}

/// Makes a mounted overlay notice what has changed in its folders, such as a package that the user
/// has installed. The kernel remembers each name that it has looked up, and forgets at a remount.
pub(super) fn refresh(mount_point: &Path) -> io::Result<()> {
    let unused = None::<&str>;
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    Ok(mount(unused, mount_point, unused, flags, unused)?)
}

/// Makes a *whiteout* in a lower folder, which hides that name in the folders below it.
pub fn create_whiteout(path: &Path) -> io::Result<()> {
    match mknod(path, SFlag::S_IFCHR, Mode::empty(), 0).map_err(io::Error::from) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

/// Whether there is a whiteout at `path`. In an upper folder, one records that a name was removed.
pub fn is_whiteout(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_char_device())
}

/// What cannot be looked at is not known to be mounted, and mounting it names the cause.
fn is_mount_point(folder: &Path) -> bool {
    match (folder.metadata(), folder.join("..").metadata()) {
        (Ok(inside), Ok(outside)) => inside.dev() != outside.dev(),
        _ => false,
    }
}

fn create_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

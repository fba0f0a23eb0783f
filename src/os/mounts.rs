//! A command's private view of the file system.
//!
//! Everything is read-only in it but the writable zones. That also covers `chmod`, which Landlock
//! leaves open. These functions are for a process that has a mount namespace of its own.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::libc;
use nix::mount::{MsFlags, mount};

use super::sandbox::{Sandbox, Zone};

/// Fails unless this process may make the system calls that [`arrange`] needs.
pub fn probe() -> io::Result<()> {
    make_read_only(clone_tree(Path::new("/"))?)
}

/// Gives this process, and all that it starts, the view that `sandbox` describes.
pub fn arrange(sandbox: &Sandbox) -> io::Result<()> {
    stop_propagation()?;
    // The zones are cloned first, since the new /tmp hides what is under the old.
    let zones = clone_zones(sandbox)?;

    make_read_only(File::open("/")?)?;
    mount_private_file_systems()?;
    for zone in zones {
        zone.attach()?;
    }
    Ok(())
}

/// Keeps what is mounted here from showing in any other namespace, and the other way round.
fn stop_propagation() -> nix::Result<()> {
    let unused = None::<&str>;
    let flags = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
    mount(unused, "/", unused, flags, unused)
}

/// A zone's files, cloned and waiting to be mounted at its path.
struct ZoneMount<'a> {
    path: &'a Path,
    zone: Zone,
    tree: OwnedFd,
    is_folder: bool,
}

fn clone_zones(sandbox: &Sandbox) -> io::Result<Vec<ZoneMount<'_>>> {
    let mut mounts = vec![ZoneMount {
        path: Path::new("/tmp"),
        zone: Zone::Writable,
        tree: clone_tree(&sandbox.tmp)?,
        is_folder: true,
    }];

    for (path, zone) in &sandbox.zones {
        // What is missing, or out of this user's reach, has nothing to show or to hide.
        let Ok(metadata) = fs::metadata(path) else {
            continue;
        };
        let tree = match zone {
            Zone::Hidden => clone_tree(Path::new("/dev/null"))?,
            Zone::Writable | Zone::ReadOnly => clone_tree(path)?,
        };
        if *zone != Zone::Writable {
            make_read_only(&tree)?;
        }
        mounts.push(ZoneMount {
            path,
            zone: *zone,
            tree,
            is_folder: metadata.is_dir(),
        });
    }
    Ok(mounts)
}

impl ZoneMount<'_> {
    /// Mounts the zone. A hidden folder shows as an empty one, and a hidden file as `/dev/null`.
    fn attach(self) -> io::Result<()> {
        // A path under the old /tmp has no place in the new one yet.
        if !self.path.exists() {
            self.create_mount_point()?;
        }
        if self.zone == Zone::Hidden && self.is_folder {
            return mount_new("tmpfs", self.path, MsFlags::MS_RDONLY, "");
        }
        attach_tree(&self.tree, self.path)
    }

    fn create_mount_point(&self) -> io::Result<()> {
        if self.is_folder {
            return fs::create_dir_all(self.path);
        }
        if let Some(folder) = self.path.parent() {
            fs::create_dir_all(folder)?;
        }
        File::create(self.path)?;
        Ok(())
    }
}

/// Gives the command its own list of processes, its own terminals and its own shared memory.
fn mount_private_file_systems() -> io::Result<()> {
    let proc_flags = MsFlags::MS_RDONLY | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    // Containers mask parts of /proc, and so forbid a new one. Landlock guards the old.
    let _ = mount_new("proc", Path::new("/proc"), proc_flags, "");

    let options = "newinstance,ptmxmode=0666";
    mount_new("devpts", Path::new("/dev/pts"), MsFlags::MS_NOEXEC, options)?;
    mount_new("tmpfs", Path::new("/dev/shm"), MsFlags::MS_NODEV, "")
}

fn mount_new(kind: &str, path: &Path, flags: MsFlags, options: &str) -> io::Result<()> {
    let flags = flags | MsFlags::MS_NOSUID;
    mount(Some(kind), path, Some(kind), flags, Some(options))?;
    Ok(())
}

/// Clones the mounts at and below `path` into a tree that is not attached anywhere.
#[allow(unsafe_code)]
fn clone_tree(path: &Path) -> io::Result<OwnedFd> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_RECURSIVE as u32;

    // SAFETY: The kernel only reads the path, which is a C string.
    let result =
        unsafe { libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags) };
    let fd = Errno::result(result)? as RawFd;
    // SAFETY: The descriptor is new, and so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Makes every mount in a tree read-only.
#[allow(unsafe_code)]
fn make_read_only(tree: impl AsFd) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };

    // SAFETY: The kernel only reads the empty string and `change`, whose size it is told.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_fd().as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
            &raw const change,
            size_of_val(&change),
        )
    };
    Errno::result(result)?;
    Ok(())
}

/// Mounts a tree from [`clone_tree`] at `path`.
#[allow(unsafe_code)]
fn attach_tree(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;

    // SAFETY: The kernel only reads the two C strings.
    let result = unsafe {
        libc::syscall(
            libc::SYS_move_mount,
            tree.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::MOVE_MOUNT_F_EMPTY_PATH,
        )
    };
    Errno::result(result)?;
    Ok(())
}

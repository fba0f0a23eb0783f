//! The system calls that mount, for a process that has a mount namespace of its own.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::libc;
use nix::mount::{MsFlags, mount};

/// Keeps what is mounted here from showing in any other namespace, and the other way round.
pub fn stop_propagation() -> nix::Result<()> {
    let unused = None::<&str>;
    let flags = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
    mount(unused, "/", unused, flags, unused)
}

/// Gives the command its own list of processes, its own terminals and its own shared memory.
pub fn mount_private_file_systems() -> io::Result<()> {
    let proc_flags = MsFlags::MS_RDONLY | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    // Containers mask parts of /proc, and so forbid a new one. Landlock guards the old.
    let _ = mount_new("proc", Path::new("/proc"), proc_flags, "");

    let options = "newinstance,ptmxmode=0666";
    mount_new("devpts", Path::new("/dev/pts"), MsFlags::MS_NOEXEC, options)?;
    mount_new("tmpfs", Path::new("/dev/shm"), MsFlags::MS_NODEV, "")
}

/// Mounts a new file system of this kind at `path`.
pub fn mount_new(kind: &str, path: &Path, flags: MsFlags, options: &str) -> io::Result<()> {
    let flags = flags | MsFlags::MS_NOSUID;
    mount(Some(kind), path, Some(kind), flags, Some(options))?;
    Ok(())
}

/// Clones the mounts at and below `path` into a tree that is not attached anywhere.
#[allow(unsafe_code)]
pub fn clone_tree(path: &Path) -> io::Result<OwnedFd> {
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
pub fn make_read_only(tree: impl AsFd) -> io::Result<()> {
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
pub fn attach_tree(tree: &OwnedFd, path: &Path) -> io::Result<()> {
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

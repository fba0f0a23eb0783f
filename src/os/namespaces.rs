//! Unprivileged namespaces: a private network, and a private view of the file system.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::errno::Errno;
use nix::libc;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};
use tokio::io::AsyncReadExt;

use super::process;
use super::sandbox::{Sandbox, Zone};
use crate::protocol::Loopback;

const NONE: Option<&str> = None;

/// A user namespace with a network that has only loopback. They last as long as this does.
pub struct Namespaces {
    user: File,
    net: File,
}

impl Namespaces {
    /// `None` where the kernel or its policy forbids them.
    pub async fn create() -> io::Result<Option<Self>> {
        let mut command = process::own_program(&Default::default());
        command
            .arg("unshare")
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut founder = tokio::process::Command::from(command).spawn()?;
        let mut made = None;
        if let (Some(pid), Some(mut ready)) = (founder.id(), founder.stdout.take())
            && ready.read(&mut [0]).await? == 1
        {
            let open = |kind| File::open(format!("/proc/{pid}/ns/{kind}"));
            made = Some(Self {
                user: open("user")?,
                net: open("net")?,
            });
        }
        founder.wait().await?;
        Ok(made)
    }

    pub fn address(&self) -> io::Result<Loopback> {
        let path =
            |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into();
        Ok(Loopback {
            user: path(&self.user),
            net: path(&self.net),
            net_inode: self.net.metadata()?.ino(),
        })
    }

    pub fn open(address: &Loopback) -> io::Result<Self> {
        if fs::metadata(&address.net)?.ino() != address.net_inode {
            return Err(io::Error::other(
                "the process that held the private network is gone",
            ));
        }
        Ok(Self {
            user: File::open(&address.user)?,
            net: File::open(&address.net)?,
        })
    }

    /// Those that another process holds open.
    pub fn held_by(pid: u32) -> Option<Self> {
        let open = |kind: &str| {
            let mut files = fs::read_dir(format!("/proc/{pid}/fd"))
                .ok()?
                .flatten()
                .map(|entry| entry.path());
            let is_it = |file: &PathBuf| {
                fs::read_link(file).is_ok_and(|to| to.to_string_lossy().starts_with(kind))
            };
            File::open(files.find(is_it)?).ok()
        };
        Some(Self {
            user: open("user:[")?,
            net: open("net:[")?,
        })
    }

    /// The next child of this process is the first of a new process namespace.
    pub fn enter(self, keep_network: bool) -> io::Result<()> {
        setns(self.user, CloneFlags::CLONE_NEWUSER)?;
        if !keep_network {
            setns(self.net, CloneFlags::CLONE_NEWNET)?;
        }
        Ok(unshare(
            CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC,
        )?)
    }
}

/// The process behind [`Namespaces::create`]. It says that it is ready only if all that a keeper needs works.
pub fn found() -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    unshare(
        CloneFlags::CLONE_NEWUSER
            | CloneFlags::CLONE_NEWNET
            | CloneFlags::CLONE_NEWNS
            | CloneFlags::CLONE_NEWPID,
    )?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    raise_loopback()?;
    make_read_only(&copy_of(Path::new("/"))?)?;
    io::stdout().write_all(b"\n")?;
    io::stdin().read(&mut [0]).map(drop)
}

/// Makes everything read-only but the writable zones. That also covers `chmod`, which Landlock leaves open.
pub fn arrange_mounts(sandbox: &Sandbox) -> io::Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    // Copies are taken first, since the new /tmp hides what is under the old.
    let mut copies = vec![(
        Path::new("/tmp"),
        Zone::Writable,
        copy_of(&sandbox.tmp)?,
        true,
    )];
    for (path, zone) in &sandbox.zones {
        let Ok(about) = fs::metadata(path) else {
            continue;
        };
        let copy = copy_of(if *zone == Zone::Hidden {
            Path::new("/dev/null")
        } else {
            path
        })?;
        if *zone != Zone::Writable {
            make_read_only(&copy)?;
        }
        copies.push((path, *zone, copy, about.is_dir()));
    }
    make_read_only(&File::open("/")?.into())?;
    let fresh = |kind, at: &Path, flags, options| {
        mount(
            Some(kind),
            at,
            Some(kind),
            flags | MsFlags::MS_NOSUID,
            Some(options),
        )
    };
    // Containers mask parts of these and so forbid new ones; Landlock guards the old.
    let _ = fresh(
        "proc",
        Path::new("/proc"),
        MsFlags::MS_RDONLY | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC,
        "",
    );
    fresh(
        "devpts",
        Path::new("/dev/pts"),
        MsFlags::MS_NOEXEC,
        "newinstance,ptmxmode=0666",
    )?;
    fresh("tmpfs", Path::new("/dev/shm"), MsFlags::MS_NODEV, "")?;
    for (path, zone, copy, is_folder) in copies {
        if !path.exists() {
            fs::create_dir_all(if is_folder {
                path
            } else {
                path.parent().unwrap_or(path)
            })?;
            (!is_folder).then(|| File::create(path)).transpose()?;
        }
        match zone {
            Zone::Hidden if is_folder => fresh("tmpfs", path, MsFlags::MS_RDONLY, "")?,
            _ => attach(&copy, path)?,
        }
    }
    Ok(())
}

#[allow(unsafe_code)]
fn copy_of(path: &Path) -> io::Result<OwnedFd> {
    let (path, flags) = (
        CString::new(path.as_os_str().as_bytes())?,
        libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC,
    );
    // SAFETY: the path is a C string, and the descriptor that comes back is new and so ours alone.
    unsafe {
        let fd = libc::syscall(
            libc::SYS_open_tree,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags | libc::AT_RECURSIVE as u32,
        );
        Ok(OwnedFd::from_raw_fd(Errno::result(fd)? as i32))
    }
}

#[allow(unsafe_code)]
fn make_read_only(tree: &OwnedFd) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (fd, flags, size) = (
        tree.as_raw_fd(),
        libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
        size_of_val(&change),
    );
    // SAFETY: the kernel only reads the empty string and `change`, whose size it is told.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &raw const change,
            size,
        )
    };
    Ok(Errno::result(result).map(drop)?)
}

#[allow(unsafe_code)]
fn attach(tree: &OwnedFd, at: &Path) -> io::Result<()> {
    let (fd, at, flags) = (
        tree.as_raw_fd(),
        CString::new(at.as_os_str().as_bytes())?,
        libc::MOVE_MOUNT_F_EMPTY_PATH,
    );
    // SAFETY: the kernel only reads the two C strings.
    let result = unsafe {
        libc::syscall(
            libc::SYS_move_mount,
            fd,
            c"".as_ptr(),
            libc::AT_FDCWD,
            at.as_ptr(),
            flags,
        )
    };
    Ok(Errno::result(result).map(drop)?)
}

#[allow(unsafe_code)]
fn raise_loopback() -> io::Result<()> {
    let socket = std::net::UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: all zeroes is a valid `ifreq`, and the call only reads it.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    };
    Ok(Errno::result(result).map(drop)?)
}

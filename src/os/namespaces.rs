//! Unprivileged namespaces, which give commands a private network.
//!
//! A worker creates one set for all its commands, so that one can reach a server that another has
//! started. It passes their [address](Namespaces::address) to each keeper, which opens and enters
//! them. The keeper then arranges its own view of the file system: see [`mounts`].

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};
use tokio::io::AsyncReadExt;
use tokio::process::Child;
use tracing::debug;

use super::{mounts, process};
use crate::protocol::Loopback;

/// A user namespace, and in it a network that has only loopback.
///
/// They last as long as this value does, or any process in them.
pub struct Namespaces {
    user: File,
    net: File,
}

impl Namespaces {
    /// Creates them, or returns `None` where the kernel or its policy forbids that.
    pub async fn create() -> io::Result<Option<Self>> {
        // A process cannot create them without moving in, so a short-lived child does it.
        let mut command = process::own_program(&BTreeSet::new());
        command
            .arg("unshare")
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut creator = tokio::process::Command::from(command).spawn()?;

        let namespaces = Self::take_from(&mut creator).await?;
        // Waiting closes the child's input, at which it exits.
        let status = creator.wait().await?;
        if namespaces.is_none() {
            debug!(%status, "this system allows no private namespaces");
        }
        Ok(namespaces)
    }

    /// Opens the namespaces of a child in [`run_creator`], unless it exits before it is ready.
    async fn take_from(creator: &mut Child) -> io::Result<Option<Self>> {
        let (Some(pid), Some(stdout)) = (creator.id(), &mut creator.stdout) else {
            return Ok(None);
        };
        let is_ready = stdout.read(&mut [0]).await? == 1;
        if !is_ready {
            return Ok(None);
        }
        Ok(Some(Self {
            user: File::open(format!("/proc/{pid}/ns/user"))?,
            net: File::open(format!("/proc/{pid}/ns/net"))?,
        }))
    }

    /// Where another process can open them, for as long as this value lasts.
    pub fn address(&self) -> io::Result<Loopback> {
        Ok(Loopback {
            user: path_for_other_processes(&self.user),
            net: path_for_other_processes(&self.net),
            net_inode: self.net.metadata()?.ino(),
        })
    }

    /// Opens the namespaces at an address that another process has given out.
    pub fn open(address: &Loopback) -> io::Result<Self> {
        // The holder's pid or descriptor may have been reused for something else.
        if fs::metadata(&address.net)?.ino() != address.net_inode {
            let message = "the process that held the private network is gone";
            return Err(io::Error::other(message));
        }
        Ok(Self {
            user: File::open(&address.user)?,
            net: File::open(&address.net)?,
        })
    }

    /// Opens the namespaces that another process holds open.
    ///
    /// It returns `None` if that process holds none, or has ended.
    pub fn held_by(pid: u32) -> Option<Self> {
        Some(Self {
            user: open_held_namespace(pid, "user")?,
            net: open_held_namespace(pid, "net")?,
        })
    }

    /// Moves this process in, and gives it mounts and IPC of its own.
    ///
    /// Its next child is the first of a new process namespace. With `keep_network`, it stays on
    /// the machine's network.
    pub fn enter(self, keep_network: bool) -> io::Result<()> {
        setns(self.user, CloneFlags::CLONE_NEWUSER)?;
        if !keep_network {
            setns(self.net, CloneFlags::CLONE_NEWNET)?;
        }
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC)?;
        Ok(())
    }
}

fn path_for_other_processes(file: &File) -> PathBuf {
    let pid = std::process::id();
    PathBuf::from(format!("/proc/{pid}/fd/{}", file.as_raw_fd()))
}

fn open_held_namespace(pid: u32, kind: &str) -> Option<File> {
    // The kernel shows an open namespace as a link to `KIND:[INODE]`.
    let prefix = format!("{kind}:[");
    for descriptor in fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten() {
        if let Ok(target) = fs::read_link(descriptor.path())
            && target.to_string_lossy().starts_with(&prefix)
        {
            return File::open(descriptor.path()).ok();
        }
    }
    None
}

/// The whole life of the child that [`Namespaces::create`] starts.
///
/// It says that it is ready only if all that a keeper needs works. It then stays until its input
/// closes, so that its parent has time to open the namespaces.
pub fn run_creator() -> io::Result<()> {
    // The ids must be read first, since they have no mapping in the new namespace.
    let user = geteuid();
    let group = getegid();
    unshare(
        CloneFlags::CLONE_NEWUSER
            | CloneFlags::CLONE_NEWNET
            | CloneFlags::CLONE_NEWNS
            | CloneFlags::CLONE_NEWPID,
    )?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;

    bring_up_loopback()?;
    mounts::probe()?;

    io::stdout().write_all(b"\n")?;
    let _bytes_read = io::stdin().read(&mut [0])?;
    Ok(())
}

#[allow(unsafe_code)]
fn bring_up_loopback() -> io::Result<()> {
    // Any socket of this network serves to address its interfaces.
    let socket = UdpSocket::bind("0.0.0.0:0")?;

    // SAFETY: All zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    let name = b"lo".map(|letter| letter as libc::c_char);
    request.ifr_name[..name.len()].copy_from_slice(&name);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;

    let fd = socket.as_raw_fd();
    // SAFETY: The call only reads the request.
    let result = unsafe { libc::ioctl(fd, libc::SIOCSIFFLAGS as _, &raw const request) };
    Errno::result(result)?;
    Ok(())
}

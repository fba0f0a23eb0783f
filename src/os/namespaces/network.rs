//! A network that has only loopback, on which one command can reach a server that another started.

use std::fs::{self, File};
use std::io;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, setns, unshare};

use super::helper::{Helper, Job};
use super::path_for_other_processes;
use crate::protocol::{Loopback, TeamNamespaces};

/// A network namespace. It lasts as long as this value does, or any process in it.
pub struct Network(File);

impl Network {
    /// Creates one that the commands of a team can enter.
    pub async fn create(namespaces: &TeamNamespaces) -> io::Result<Self> {
        let (helper, address) = Helper::start(&Job::CreateNetwork(namespaces.clone())).await?;
        let network = Self::open(&address);
        helper.dismiss().await?;
        network
    }

    /// Opens the network at an address that another process has given out.
    pub fn open(address: &Loopback) -> io::Result<Self> {
        // The holder's pid or descriptor may have been reused for something else.
        if fs::metadata(&address.net)?.ino() != address.net_inode {
            let message = "the process that held the private network is gone";
            return Err(io::Error::other(message));
        }
        File::open(&address.net).map(Self)
    }

    /// Opens the network that another process holds open, unless it holds none or has ended.
    pub fn held_by(pid: u32) -> Option<Self> {
        for descriptor in fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten() {
            // The kernel shows an open namespace as a link to `KIND:[INODE]`.
            if let Ok(target) = fs::read_link(descriptor.path())
                && target.to_string_lossy().starts_with("net:[")
            {
                return File::open(descriptor.path()).ok().map(Self);
            }
        }
        None
    }

    /// Where another process can open it, for as long as this value lasts.
    pub fn address(&self, namespaces: &TeamNamespaces) -> io::Result<Loopback> {
        Ok(Loopback {
            user: namespaces.user.clone(),
            net: path_for_other_processes(&self.0),
            net_inode: self.0.metadata()?.ino(),
        })
    }

    /// Moves this process in. It must be in the team's namespaces.
    pub(in crate::os) fn enter(&self) -> io::Result<()> {
        Ok(setns(&self.0, CloneFlags::CLONE_NEWNET)?)
    }

    /// Moves this process to a new network.
    pub(super) fn enter_new() -> io::Result<Self> {
        unshare(CloneFlags::CLONE_NEWNET)?;
        bring_up_loopback()?;
        File::open("/proc/self/ns/net").map(Self)
    }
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

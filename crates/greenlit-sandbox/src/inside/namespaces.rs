//! What namespaces add to Landlock where they are allowed: a private loopback, terminals and shared
//! memory, and read-only mounts, which also stop `chmod` and `utime`.

use std::ffi::CString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::policy::{Access, Network, Rule};

pub fn enter(rules: &[Rule], network: Network, alias: Option<u32>) -> io::Result<()> {
    let mut flags = UnshareFlags::NEWNS | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, network == Network::Private);
    let uid = rustix::process::geteuid().as_raw();
    let gid = rustix::process::getegid().as_raw();
    // SAFETY: the danger is in unsharing the table of descriptors, which neither call asks for.
    if alias.is_some() || unsafe { unshare_unsafe(flags) }.is_err() {
        unsafe { unshare_unsafe(flags | UnshareFlags::NEWUSER) }?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write(
            "/proc/self/uid_map",
            format!("{} {uid} 1", alias.unwrap_or(uid)),
        )?;
        fs::write(
            "/proc/self/gid_map",
            format!("{} {gid} 1", alias.unwrap_or(gid)),
        )?;
    }
    if network == Network::Private {
        raise_loopback()?;
    }
    mount::mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    set_read_only(Path::new("/"), true)?;
    for rule in rules.iter().filter(|rule| rule.access == Access::Write) {
        mount::mount_bind(&rule.path, &rule.path)?;
        set_read_only(&rule.path, false)?;
    }
    mount::mount(
        "devpts",
        "/dev/pts",
        "devpts",
        MountFlags::NOSUID,
        c"newinstance,ptmxmode=0666,mode=620",
    )?;
    if super::gets_own_shared_memory(rules) {
        mount::mount(
            "tmpfs",
            "/dev/shm",
            "tmpfs",
            MountFlags::NOSUID | MountFlags::NODEV,
            None,
        )?;
    }
    Ok(())
}

fn set_read_only(path: &Path, read_only: bool) -> io::Result<()> {
    let (attr_set, attr_clr) = if read_only {
        (libc::MOUNT_ATTR_RDONLY, 0)
    } else {
        (0, libc::MOUNT_ATTR_RDONLY)
    };
    let attr = libc::mount_attr {
        attr_set,
        attr_clr,
        propagation: 0,
        userns_fd: 0,
    };
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is NUL-terminated, and the size is that of the structure passed. Both
    // outlive the call.
    let result = unsafe {
        let path = path.as_ptr();
        let size = size_of_val(&attr);
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path,
            libc::AT_RECURSIVE,
            &raw const attr,
            size,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, and the request reads only its name and flags.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

//! What macOS is asked through calls of its own, where Linux has `/proc`.

use std::ffi::{CStr, OsStr, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::null_mut;

use super::family::{Identity, Row};

/// Room for the processes that start between the count and the list.
const SPARE_PIDS: usize = 1024;

#[derive(Default)]
pub(super) struct Processes {
    pids: Vec<c_int>,
}

impl Processes {
    /// The living processes of this user. Calls `meanwhile` for each that it looks at.
    pub(super) fn list(&mut self, meanwhile: &mut dyn FnMut()) -> Vec<Row> {
        // SAFETY: with no buffer, it only counts.
        let count = unsafe { libc::proc_listallpids(null_mut(), 0) };
        let pids = &mut self.pids;
        pids.resize(usize::try_from(count).unwrap_or(0) + SPARE_PIDS, 0);
        let bytes = c_int::try_from(size_of_val(&pids[..])).unwrap_or(0);
        // SAFETY: the buffer has as many bytes as is said.
        let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
        pids.truncate(usize::try_from(count).unwrap_or(0));
        pids.iter()
            .copied()
            .inspect(|_| meanwhile())
            .filter_map(row_of)
            .collect()
    }
}

fn row_of(pid: c_int) -> Option<Row> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let bytes = c_int::try_from(size_of_val(&info)).ok()?;
    // SAFETY: the buffer has the type and the size that this flavour fills. It holds only numbers,
    // so it is valid whether or not the call filled it. `getsid` takes no pointer.
    let (filled, info, session) = unsafe {
        let buffer = info.as_mut_ptr().cast();
        let filled = libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, buffer, bytes);
        (filled, info.assume_init(), libc::getsid(pid))
    };
    (filled == bytes).then(|| Row {
        identity: Identity {
            pid,
            started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        },
        parent: info.pbi_ppid.cast_signed(),
        group: info.pbi_pgid.cast_signed(),
        session,
        threads: 1,
    })
}

/// Reads a process's arguments and variables, and drops them.
pub fn read_variables_of(pid: c_int) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    let most = unsafe { libc::sysconf(libc::_SC_ARG_MAX) };
    let mut length = usize::try_from(most).map_err(|_| io::ErrorKind::Unsupported)?;
    let mut buffer = vec![0_u8; length];
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    // SAFETY: the name has three parts, the buffer has `length` bytes, and nothing is set.
    let status = unsafe {
        let buffer = buffer.as_mut_ptr().cast();
        libc::sysctl(name.as_mut_ptr(), 3, buffer, &raw mut length, null_mut(), 0)
    };
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The user's temporary folder and their cache folder, where the system has them.
pub fn user_folders() -> Option<[PathBuf; 2]> {
    let folder = |name| {
        let mut buffer = [0_u8; libc::PATH_MAX as usize];
        // SAFETY: the buffer has as many bytes as is said.
        let length = unsafe { libc::confstr(name, buffer.as_mut_ptr().cast(), buffer.len()) };
        let path = CStr::from_bytes_with_nul(buffer.get(..length)?).ok()?;
        Some(PathBuf::from(OsStr::from_bytes(path.to_bytes())))
    };
    Some([
        folder(libc::_CS_DARWIN_USER_TEMP_DIR)?,
        folder(libc::_CS_DARWIN_USER_CACHE_DIR)?,
    ])
}

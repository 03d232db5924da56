//! Seeing which files and folders a program opens, through inotify. Where that fails, nothing is
//! known.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// What was opened, by its path from the tree's root. To open a folder is to list it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Opened {
    pub(crate) files: BTreeSet<OsString>,
    pub(crate) folders: BTreeSet<OsString>,
}

impl Opened {
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(Path::new)
    }

    pub fn has_file(&self, path: &Path) -> bool {
        self.files.contains(path.as_os_str())
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.folders.contains(path.as_os_str())
    }
}

/// Runs `work`, and gives what was opened meanwhile directly in these folders of `root`.
#[cfg(target_os = "linux")]
pub async fn during<T>(
    root: &Path,
    folders: &[&Path],
    work: impl Future<Output = T>,
) -> (T, Option<Opened>) {
    let Some(mut watch) = linux::Watch::start(root, folders) else {
        return (work.await, None);
    };
    tokio::pin!(work);
    loop {
        tokio::select! {
            result = &mut work => return (result, watch.finish()),
            () = watch.follow() => {}
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub async fn during<T>(
    _root: &Path,
    _folders: &[&Path],
    work: impl Future<Output = T>,
) -> (T, Option<Opened>) {
    (work.await, None)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;
    use tokio::net::unix::pipe::Receiver;

    use super::Opened;

    pub struct Watch<'a> {
        /// It is no pipe, but is waited for as one is.
        queue: Receiver,
        folders: HashMap<i32, &'a Path>,
        /// `None` once an event has been lost.
        opened: Option<Opened>,
    }

    impl<'a> Watch<'a> {
        /// `None` past the system's limit on watches.
        pub fn start(root: &Path, folders: &[&'a Path]) -> Option<Self> {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            let add = |dir: &&'a Path| {
                Some((
                    inotify::add_watch(&queue, root.join(dir), WatchFlags::OPEN).ok()?,
                    *dir,
                ))
            };
            let folders = folders.iter().map(add).collect::<Option<_>>()?;
            let queue = Receiver::from_owned_fd_unchecked(queue).ok()?;
            Some(Self {
                queue,
                folders,
                opened: Some(Opened::default()),
            })
        }

        /// Waits for events, and takes them before the queue can overflow.
        pub async fn follow(&mut self) {
            if self.queue.readable().await.is_err() {
                return std::future::pending().await;
            }
            // Clears the readiness, so that only a later event ends the next wait.
            _ = self
                .queue
                .try_io(|| Err::<(), _>(std::io::ErrorKind::WouldBlock.into()));
            self.drain();
        }

        pub fn finish(mut self) -> Option<Opened> {
            self.drain();
            self.opened
        }

        fn drain(&mut self) {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(&self.queue, &mut buffer);
            loop {
                let event = match events.next() {
                    Err(Errno::AGAIN) => return,
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                    _ => return self.opened = None,
                };
                let folder = self
                    .folders
                    .get(&event.wd())
                    .filter(|_| event.events().contains(ReadFlags::OPEN));
                let (Some(opened), Some(folder)) = (&mut self.opened, folder) else {
                    continue;
                };
                match event.file_name() {
                    None => _ = opened.folders.insert(folder.into()),
                    Some(_) if event.events().contains(ReadFlags::ISDIR) => {}
                    Some(name) => {
                        _ = opened
                            .files
                            .insert(folder.join(OsStr::from_bytes(name.to_bytes())).into())
                    }
                }
            }
        }
    }
}

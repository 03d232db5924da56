//! `cargo bench -p greenlit-worker --bench index -- DIR WORD...` times the index on a checkout, beside `rg`.

#![allow(clippy::print_stdout)]

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use greenlit_worker::{Folder, Index};
use tokio_util::sync::CancellationToken;

fn median(times: usize, mut work: impl FnMut()) -> Duration {
    let once = |_| {
        let start = Instant::now();
        work();
        start.elapsed()
    };
    let mut all: Vec<Duration> = (0..times).map(once).collect();
    all.sort();
    all[times / 2]
}

fn main() -> std::io::Result<()> {
    let args: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    let Some((dir, words)) = args.split_first() else {
        return Err(std::io::Error::other(
            "name a folder, and words to look for",
        ));
    };
    let folder = Folder::open(Path::new(dir))?;
    let state = tempfile::tempdir()?;
    let go_on = CancellationToken::new();
    let file = state.path().join("index");
    let mut index = Index::default();
    let cold = median(3, || {
        index = Index::default();
        index.refresh(&folder, &go_on);
        index.save(&file);
    });
    let warm = median(11, || {
        index = Index::load(&file);
        index.refresh(&folder, &go_on);
    });
    let again = median(11, || index.refresh(&folder, &go_on));
    println!(
        "{} files, {} bytes stored: cold {cold:.1?}, warm {warm:.1?}, after an edit {again:.1?}",
        index.size(),
        file.metadata()?.len()
    );
    for word in words {
        let recall = median(21, || {
            drop(std::hint::black_box(index.recall(&folder, word)))
        });
        let rg = median(21, || {
            drop(
                Command::new("rg")
                    .args(["-n", "--", word, dir])
                    .output()
                    .expect("`rg` is on PATH"),
            )
        });
        println!(
            "{word}: recall {recall:.1?}, rg {rg:.1?}, ratio {:.1}",
            rg.as_secs_f64() / recall.as_secs_f64()
        );
    }
    Ok(())
}

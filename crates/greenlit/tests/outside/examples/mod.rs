//! The jobs in `examples/`, in a plain folder, with a scripted worker and a scripted judge.

mod resume;
mod ticket;

use greenlit_testkit::model::{Model, Reading, Reply};
use greenlit_testkit::{World, installed};

/// The worker's replies are in order, and then it stops. The judge quotes as [`Reading::quoting`]
/// does.
fn example(name: &str, worker: Vec<Reply>, judge: &'static [(&str, &str)]) -> (World, Model) {
    let mut script = worker.into_iter();
    let model = Model::answering(move |request| match Reading::of(request) {
        Some(reading) => reading.quoting(judge),
        None => script.next().unwrap_or(Reply::say("Done.")),
    });
    let mut world = World::new(env!("CARGO_BIN_EXE_greenlit"), &[]);
    world.sh(&format!(
        "rm -rf .git; cp -R '{}/../../examples/{name}/.' .",
        env!("CARGO_MANIFEST_DIR")
    ));
    world
        .set("ANTHROPIC_BASE_URL", model.url())
        .set("ANTHROPIC_API_KEY", "made-up-key-4f1c9a7e");
    world.on_path(&installed("examples/bin")).job = world.repo.join("job.toml");
    (world, model)
}

fn sign(world: &World) {
    world.greenlit(&["sign", "job.toml", "--yes"]).exits(0);
}

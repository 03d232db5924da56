//! What a newcomer gets wrong, and is then told.

use crate::world;

#[test]
fn a_key_of_the_wrong_name_or_shape_is_shown_in_its_right_form() {
    let world = world();
    for (rest, advice) in [
        (
            "[[close]]\nname = 'a'\ncommand = 'true'",
            "did you mean `cmd`?",
        ),
        (
            "[[close]]\nname = 'a'\ncmd = 'true'\ncommand = ['sh']",
            "move it above the first [[close]]",
        ),
        ("[close]\nname = 'a'", "write [[close]]"),
        ("cadence = 'daily'", "{ unit = \"day\", every = 1 }"),
        ("maxWallMs = '2h'", "in milliseconds"),
        ("env = { A = 'b' }", "only the names"),
    ] {
        world.write("job.toml", rest);
        world.greenlit(&["check", "job.toml"]).exits(2).says(advice);
    }
}

#[test]
fn a_command_that_is_given_the_wrong_thing_names_the_right_one() {
    let world = world();
    world.write("job.toml", "");
    world.write(
        "plan.md",
        "---\nid: p\njob: job.toml\n---\n## Round 1\n- [ ] a: Do it\n",
    );
    for (args, advice) in [
        (&["run", "job.tml"][..], "greenlit run job.toml"),
        (&["run", "job"], "greenlit run job.toml"),
        (&["run", "jbo.toml"], "greenlit init"),
        (&["run", "plan.md"], "greenlit project check plan.md"),
        (&["accept", "last"], "start one: greenlit run"),
        (&["verify", "HEAD"], "greenlit verify last"),
    ] {
        world.greenlit(args).exits(2).says(advice);
    }
}

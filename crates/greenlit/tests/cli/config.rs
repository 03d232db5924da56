//! `config`, as far as it can be seen without a registry.

use serde_json::json;

use crate::world;

#[test]
fn settings_are_kept_and_a_secret_is_never_shown() {
    let world = world();
    world.greenlit(&["config"]).exits(0).says("Nothing is set");
    world
        .greenlit(&["config", "set", "Proxy", "proxy.example.test:3128"])
        .exits(0);
    let done = world
        .greenlit_given(
            "\u{feff}some-secret\r\n",
            &["config", "login", "https://r.example.test/npm/", "--json"],
        )
        .exits(0);
    let logins = json!([{ "url": "https://r.example.test/npm/", "user": null }]);
    assert_eq!(
        done.json(),
        json!({ "settings": { "proxy": "http://proxy.example.test:3128/" }, "logins": logins })
    );
    assert!(!done.all().contains("some-secret"));
    assert_eq!(
        world.sh("cd ../state; grep -rl '\"some-secret\"' .; find keys/logins.json -perm 600"),
        "./keys/logins.json\nkeys/logins.json"
    );

    world
        .greenlit(&["config", "logout", "https://r.example.test/npm"])
        .exits(0);
    world
        .greenlit(&["config", "unset", "proxy"])
        .exits(0)
        .says("Nothing is set");
    assert_eq!(world.records_holding("some-secret"), "");
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let world = world();
    for (key, value, why) in [
        ("prxy", "x", "is not a setting"),
        ("proxy", "socks5://host:1080", "must start with http://"),
        ("proxy", "http://me:hunter2@host:3128", "config login"),
        ("npm-registry", "registry.example.test", "https://"),
        ("ca-bundle", "README", "no certificate"),
    ] {
        assert!(
            !world
                .greenlit(&["config", "set", key, value])
                .exits(2)
                .says(why)
                .all()
                .contains("hunter2")
        );
    }
    world
        .greenlit_given("", &["config", "login", "https://r.example.test"])
        .exits(2)
        .says("one line");
}

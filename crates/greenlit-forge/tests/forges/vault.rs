use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use age::secrecy::ExposeSecret;
use greenlit_forge::{Error, KeySource, Site, Vault};
use greenlit_testkit::World;

const TOKEN: &str = "the-token-5d1e";
const SECRET_TOOL: &str =
    r#"case $1 in store) cat >"$HOME/key" ;; lookup) cat "$HOME/key" ;; esac"#;
const SECURITY: &str = r#"case $1 in
-i) for pair in $(sed 's/.* -X //; s/../& /g'); do printf "\\$(printf %o "0x$pair")"; done >"$HOME/key" ;;
find-generic-password) cat "$HOME/key" ;;
esac"#;

fn site(name: &str) -> Site {
    Site::new(None, &format!("https://github.com/acme/{name}"), None).unwrap()
}

fn vault(world: &World) -> Vault {
    Vault::new(&world.state, &world.env.clone().into_iter().collect())
}

fn token_files(world: &World) -> Vec<PathBuf> {
    let files = fs::read_dir(&world.state)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files
        .filter(|path| path.extension().is_some_and(|it| it == "json"))
        .collect()
}

/// A stand-in for a keyring's program, which notes its arguments.
fn install(world: &mut World, name: &str, script: &str) {
    world.set(
        "SCRIPT",
        format!("#!/bin/sh\necho \"$@\" >>\"$HOME/arguments\"\n{script}\n"),
    );
    world.sh(&format!(
        "printf %s \"$SCRIPT\" >../bin/{name} && chmod +x ../bin/{name}"
    ));
}

async fn denial(world: &World, site: &Site) -> String {
    let Err(Error::Denied { what, .. }) = vault(world).token(site).await else {
        panic!("it was not denied")
    };
    what
}

#[tokio::test]
async fn with_no_keyring_the_key_is_a_private_file() {
    let world = World::new("", &[]);
    let vault = vault(&world);
    let one = site("one");
    let other = site("other");
    assert_eq!(
        (
            vault.token(&one).await.unwrap(),
            vault.forget(&one).unwrap()
        ),
        (None, false)
    );
    for (site, token) in [(&one, "old"), (&one, TOKEN), (&other, "other\n")] {
        assert_eq!(vault.store(site, token).await.unwrap(), KeySource::File);
    }
    assert_eq!(vault.token(&one).await.unwrap().unwrap(), TOKEN);
    assert_eq!(
        [
            world.records_holding(TOKEN),
            world.records_holding(&hex::encode(TOKEN))
        ],
        ["", ""]
    );
    for file in token_files(&world)
        .into_iter()
        .chain([world.state.join("vault.key")])
    {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    assert!(vault.forget(&one).unwrap());
    assert_eq!(
        (
            vault.token(&one).await.unwrap(),
            vault.token(&other).await.unwrap()
        ),
        (None, Some("other".into()))
    );
    fs::remove_file(world.state.join("vault.key")).unwrap();
    assert!(
        denial(&world, &other)
            .await
            .contains("vault.key, which is not available")
    );
}

#[tokio::test]
async fn a_token_is_given_only_for_the_site_it_was_stored_for() {
    let world = World::new("", &[]);
    let vault = vault(&world);
    let one = site("one");
    let elsewhere = Site {
        api: "https://corp.test/api/v3".parse().unwrap(),
        ..one.clone()
    };
    vault.store(&one, TOKEN).await.unwrap();
    assert_eq!(vault.token(&elsewhere).await.unwrap(), None);

    let stored = fs::read(&token_files(&world)[0]).unwrap();
    vault.forget(&one).unwrap();
    vault.store(&elsewhere, "other").await.unwrap();
    for (content, why) in [
        (&stored[..], "another address"),
        (b"{\"version\":2}", "newer"),
        (&stored[..60], "damaged"),
    ] {
        fs::write(&token_files(&world)[0], content).unwrap();
        assert!(denial(&world, &elsewhere).await.contains(why), "{why}");
    }
}

#[tokio::test]
async fn the_variable_comes_first_as_a_passphrase_or_an_identity() {
    let identity = age::pq::Identity::generate().to_string();
    for key in ["a long passphrase", identity.expose_secret()] {
        let mut world = World::new("", &[]);
        let site = site("one");
        install(&mut world, "secret-tool", SECRET_TOOL);
        world.set("GREENLIT_VAULT_KEY", key);
        assert_eq!(
            vault(&world).store(&site, TOKEN).await.unwrap(),
            KeySource::Variable
        );
        assert_eq!(vault(&world).token(&site).await.unwrap().unwrap(), TOKEN);
        assert!(
            denial(world.set("GREENLIT_VAULT_KEY", "wrong"), &site)
                .await
                .contains("does not open it")
        );
        assert!(
            denial(world.set("GREENLIT_VAULT_KEY", ""), &site)
                .await
                .contains("GREENLIT_VAULT_KEY, which is not")
        );
        assert!(!world.state.join("vault.key").exists() && !world.home.join("key").exists());
    }
}

#[tokio::test]
async fn a_keyring_gets_the_key_on_stdin() {
    for (program, script) in [("secret-tool", SECRET_TOOL), ("security", SECURITY)] {
        let mut world = World::new("", &[]);
        let site = site("one");
        install(&mut world, program, script);
        assert_eq!(
            vault(&world).store(&site, TOKEN).await.unwrap(),
            KeySource::Keyring
        );
        // The file says where its key is, whatever else has turned up since.
        world.set("GREENLIT_VAULT_KEY", "later");
        assert_eq!(vault(&world).token(&site).await.unwrap().unwrap(), TOKEN);

        let [key, arguments] =
            ["key", "arguments"].map(|name| fs::read_to_string(world.home.join(name)).unwrap());
        assert!(
            [&key, &hex::encode(&key), TOKEN]
                .iter()
                .all(|secret| !arguments.contains(secret))
        );
        assert_eq!(world.records_holding(&key), "");
        fs::remove_file(world.home.join("key")).unwrap();
        assert!(
            denial(&world, &site)
                .await
                .contains("keyring, which is not available")
        );
    }
}

#[tokio::test]
async fn a_keyring_that_keeps_nothing_is_passed_over() {
    for script in ["exit 1", "cat >/dev/null"] {
        let mut world = World::new("", &[]);
        install(&mut world, "secret-tool", script);
        assert_eq!(
            vault(&world).store(&site("one"), TOKEN).await.unwrap(),
            KeySource::File
        );
        assert_eq!(
            vault(&world).token(&site("one")).await.unwrap().unwrap(),
            TOKEN
        );
    }
}

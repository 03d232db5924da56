//! Subscriptions and other stored logins.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;

use super::*;

for_both!(
    a_subscription_works_like_a_key,
    a_key_is_preferred_to_a_subscription,
    a_usage_limit_is_waited_for_until_it_resets,
    a_usage_limit_parks_the_run_and_stops_its_clock,
    without_a_login_nothing_starts,
    a_subscription_is_not_sent_to_a_jobs_own_server,
);

const MCP_TOKEN: &str = "made-up-mcp-token";
/// The year 2100.
const FAR_OFF: i64 = 4_102_444_800;

/// An unsigned JSON Web Token, which is all that Codex looks for.
fn web_token(user: &str, expires: i64, mark: &str) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let account =
        json!({"chatgpt_account_id": "home", "chatgpt_user_id": user, "chatgpt_plan_type": "plus"});
    let claims =
        json!({"sub": user, "exp": expires, "https://api.openai.com/auth": account}).to_string();
    let encode = |bytes: &[u8]| {
        let bits = bytes
            .iter()
            .zip([16, 8, 0])
            .map(|(byte, shift)| usize::from(*byte) << shift)
            .sum::<usize>();
        (0..=bytes.len()).map(move |digit| char::from(DIGITS[(bits >> (18 - 6 * digit)) & 63]))
    };
    format!(
        "e30.{}.{mark}",
        claims
            .as_bytes()
            .chunks(3)
            .flat_map(encode)
            .collect::<String>()
    )
}

/// An access token and its refresh token. Claude Code's are too short to be redacted for their
/// shape.
fn tokens(cli: Cli, user: &str, expires: i64, mark: &str) -> [String; 2] {
    cli.pick(
        [
            format!("sk-ant-oat01-{mark}"),
            format!("sk-ant-ort01-{mark}"),
        ],
        [
            web_token(user, expires, mark),
            format!("made-up-refresh-{mark}"),
        ],
    )
}

fn document(cli: Cli, [access, refresh]: &[String; 2], expires: i64) -> Value {
    let claude = json!({
        "accessToken": access,
        "refreshToken": refresh,
        "expiresAt": expires * 1000,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    });
    let codex = json!({"id_token": access, "access_token": access, "refresh_token": refresh, "account_id": "home"});
    cli.pick(
        json!({"claudeAiOauth": claude}),
        json!({"auth_mode": "chatgpt", "tokens": codex, "last_refresh": "2020-01-01T00:00:00Z", "other": MCP_TOKEN}),
    )
}

impl Scene {
    fn login_file(&self) -> PathBuf {
        self.world.home.join(
            self.cli
                .pick(".claude/.credentials.json", ".codex/auth.json"),
        )
    }

    fn stored_login(&self) -> Value {
        serde_json::from_slice(&fs::read(self.login_file()).unwrap()).unwrap()
    }

    /// Swaps the API key for a stored login, and gives its tokens.
    fn subscribe(&mut self, expires: i64) -> [String; 2] {
        let tokens = tokens(self.cli, "ann", expires, "first");
        self.world.write(
            self.login_file(),
            &document(self.cli, &tokens, expires).to_string(),
        );
        self.world.env.remove(self.cli.key_variable());
        self.world.set(
            "CODEX_REFRESH_TOKEN_URL_OVERRIDE",
            format!("{}/oauth/token", self.model.url()),
        );
        tokens
    }

    #[track_caller]
    fn assert_unrecorded(&self, tokens: &[String]) {
        tokens
            .iter()
            .for_each(|token| assert_eq!(self.world.records_holding(token), ""));
    }
}

fn show_the_copy(cli: Cli) -> String {
    format!(
        "cat \"{}\"",
        cli.pick(
            "$CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json",
            "$CODEX_HOME/auth.json"
        )
    )
}

fn a_subscription_works_like_a_key(cli: Cli) {
    let mut scene = Scene::new(
        cli,
        [
            Reply::shell(format!("{}; {FIX}", show_the_copy(cli))),
            Reply::say("Fixed."),
        ],
    );
    let tokens = scene.subscribe(FAR_OFF);
    assert_costs(&scene.ends(json!({"price": price()}), "green"), 2);
    assert_eq!(scene.presented(), tokens[..1]);
    assert!(
        scene.told_the_model(cli.pick("subscriptionType", "account_id"))
            && !scene.told_the_model(MCP_TOKEN)
    );
    assert_eq!(scene.stored_login(), document(cli, &tokens, FAR_OFF));
    scene.assert_unrecorded(&tokens);
    assert_eq!(
        scene
            .world
            .sh("find \"$GREENLIT_HOME\" -name auth.json -o -name .credentials.json"),
        ""
    );
}

fn a_key_is_preferred_to_a_subscription(cli: Cli) {
    let mut scene = Scene::new(
        cli,
        [
            Reply::shell(format!("{}; {FIX}", show_the_copy(cli))),
            Reply::say("Fixed."),
        ],
    );
    scene.subscribe(FAR_OFF);
    scene.world.set(cli.key_variable(), KEY);
    scene.ends(json!({}), "green");
    assert_eq!(scene.presented(), [KEY]);
    assert!(scene.told_the_model("No such file"));
}

#[test]
fn claude_takes_a_setup_token() {
    let mut scene = Scene::fixing(Cli::Claude);
    scene.subscribe(FAR_OFF);
    scene.world.set("CLAUDE_CODE_OAUTH_TOKEN", KEY);
    assert!(scene.ends(json!({}), "green")["cost"]["usd"].as_f64() > Some(0.0));
    assert_eq!(scene.presented(), [KEY]);
}

#[test]
fn claude_takes_a_console_login() {
    let mut scene = Scene::fixing(Cli::Claude);
    scene.world.env.remove("ANTHROPIC_API_KEY");
    scene.world.write(
        scene.world.home.join(".claude.json"),
        &json!({"primaryApiKey": KEY}).to_string(),
    );
    scene.ends(json!({}), "green");
    assert_eq!(scene.presented(), [KEY]);
}

fn a_usage_limit_is_waited_for_until_it_resets(cli: Cli) {
    let resets_at = Timestamp::now().as_second() + 7200;
    let mut scene = Scene::new(
        cli,
        [
            Reply::UsageLimit { resets_at },
            Reply::shell(FIX),
            Reply::say("Fixed."),
        ],
    );
    scene.subscribe(FAR_OFF);
    scene.world.env.remove("CLAUDE_CODE_MAX_RETRIES");
    scene.sign(json!({}));
    assert_eq!(scene.halt_while_waiting().0.as_second(), resets_at);
    assert_eq!(
        scene
            .world
            .greenlit(&["resume", "last", "--json"])
            .ends("green")["attempts"],
        1
    );
}

fn a_usage_limit_parks_the_run_and_stops_its_clock(cli: Cli) {
    const WALL_SECONDS: i64 = 20;
    // Even after a start that used up all of the time, the wait alone would be longer than the
    // limit.
    let resets_at = Timestamp::now().as_second() + 2 * WALL_SECONDS;
    let mut scene = Scene::new(
        cli,
        [
            Reply::UsageLimit { resets_at },
            Reply::shell(FIX),
            Reply::say("Fixed."),
        ],
    );
    scene.subscribe(FAR_OFF);
    scene.world.env.remove("CLAUDE_CODE_MAX_RETRIES");
    scene.sign(json!({"maxWallMs": WALL_SECONDS * 1000}));
    let world = &scene.world;
    let running = scene.world.start_run();
    wait_until("the run waits", || {
        !world.events("waiting").is_empty() || !world.events("ended").is_empty()
    });
    let shown = world.greenlit(&["show", "last", "--json"]).json();
    assert_eq!(
        shown["resumesAt"],
        json!(Timestamp::from_second(resets_at).unwrap()),
        "{shown:#}"
    );
    world.greenlit(&["show", "last"]).says("goes on at");

    let run = running.wait().ends("green");

    assert!(Timestamp::now().as_second() >= resets_at);
    assert_eq!(
        (&run["attempts"], &run["resumesAt"]),
        (&json!(1), &Value::Null)
    );
    assert_eq!(scene.each("waiting", "/parked"), [true]);
}

fn without_a_login_nothing_starts(cli: Cli) {
    let mut scene = Scene::fixing(cli);
    scene.world.env.remove(cli.key_variable());
    scene.sign(json!({}));
    scene
        .world
        .run()
        .says("is not logged in")
        .says(cli.pick("claude auth login", "codex login"))
        .exits(3);
    assert!(scene.model.requests().is_empty() && scene.world.events("step").is_empty());
}

fn a_subscription_is_not_sent_to_a_jobs_own_server(cli: Cli) {
    let mut scene = Scene::fixing(cli);
    scene.subscribe(FAR_OFF);
    // With `https`, a call that should never be made would still get no further than the scripted
    // proxy.
    scene.sign(json!({"baseUrl": "https://models.invalid"}));
    scene
        .world
        .run()
        .says("is not for https://models.invalid")
        .exits(3);
    assert!(scene.model.requests().is_empty());
}

/// Codex with an expired login, which the scripted endpoint refreshes with this user's tokens.
fn codex_refreshes_as(user: &str) -> (Scene, [String; 2], [String; 2]) {
    let mut scene = Scene::new(
        Cli::Codex,
        [
            Reply::shell(format!("{}; {FIX}", show_the_copy(Cli::Codex))),
            Reply::say("Fixed."),
        ],
    );
    let old = scene.subscribe(1);
    let new = tokens(Cli::Codex, user, FAR_OFF, "second");
    scene.model.serve(
        "/oauth/token",
        json!({"id_token": new[0], "access_token": new[0], "refresh_token": new[1]}),
    );
    scene.ends(json!({}), "green");
    scene.assert_unrecorded(&[old.clone(), new.clone()].concat());
    (scene, old, new)
}

#[test]
fn codex_refreshes_an_expired_login_and_it_is_saved() {
    let (scene, old, new) = codex_refreshes_as("ann");
    let refreshes: Vec<_> = scene
        .model
        .requests()
        .into_iter()
        .filter(|it| it.target == "/oauth/token")
        .collect();
    assert!(
        refreshes.len() == 1 && refreshes[0].mentions(&old[1]),
        "{refreshes:#?}"
    );
    assert_eq!(scene.presented(), new[..1]);
    let stored = scene.stored_login();
    let mut expected = document(Cli::Codex, &new, FAR_OFF);
    assert_ne!(stored["last_refresh"], expected["last_refresh"]);
    expected["last_refresh"] = stored["last_refresh"].clone();
    assert_eq!(stored, expected);
}

#[test]
fn codex_does_not_bring_back_another_users_login() {
    let (scene, old, _) = codex_refreshes_as("bob");
    assert_eq!(scene.stored_login(), document(Cli::Codex, &old, 1));
    scene.shows("yours is untouched");
}

#[test]
fn claude_codes_login_is_read_where_it_is_and_no_turn_can_change_it() {
    for sandbox in ["bubblewrap", "landlock"] {
        let line = "cd \"$CLAUDE_SECURESTORAGE_CONFIG_DIR\"; echo x >.credentials.json || touch new || echo closed-$((1 + 1)); \
            ls -A \"$CLAUDE_CONFIG_DIR\" | grep credentials || echo no-copy-$((1 + 1))";
        let mut scene = Scene::new(
            Cli::Claude,
            [Reply::shell(format!("{FIX}; {line}")), Reply::say("Fixed.")],
        );
        let tokens = scene.subscribe(FAR_OFF);
        scene.sign(json!({}));
        scene.world.run_under(sandbox).ends("green");
        assert!(scene.told_the_model("closed-2") && scene.told_the_model("no-copy-2"));
        assert_eq!(
            scene.stored_login(),
            document(Cli::Claude, &tokens, FAR_OFF)
        );
    }
}

#[test]
fn claude_codes_login_is_neither_opened_nor_copied_where_other_logins_are_beside_it() {
    let mut scene = Scene::fixing(Cli::Claude);
    scene.subscribe(FAR_OFF);
    let mut both = scene.stored_login();
    both["mcpOAuth"] = json!({"tracker": {"accessToken": MCP_TOKEN}});
    scene.world.write(scene.login_file(), &both.to_string());
    scene.sign(json!({}));
    scene.world.run().says("claude setup-token").exits(3);
    assert!(scene.model.requests().is_empty());
}

/// Its own renewal needs Anthropic's host, so a script in front of it stands in for that.
#[test]
fn claude_code_is_asked_to_renew_its_login_and_a_turn_that_outlasts_one_goes_on_with_the_next() {
    let [second, third] = ["second", "third"].map(|mark| tokens(Cli::Claude, "ann", FAR_OFF, mark));
    let mut scene = Scene::fixing(Cli::Claude);
    let file = scene.login_file();
    let renewed = document(Cli::Claude, &third, FAR_OFF).to_string();
    let ended = second[0].clone();
    let mut script = [Reply::shell(FIX)].into_iter();
    scene.model = Model::answering(move |call| {
        if call.credential() != Some(&ended) {
            return script.next().unwrap_or(Reply::say("Fixed."));
        }
        fs::write(file.with_extension("new"), &renewed)
            .and_then(|()| fs::rename(file.with_extension("new"), &file))
            .unwrap();
        Reply::error(401, "authentication_error", "it has ended")
    });
    scene.world.set("HTTPS_PROXY", scene.model.url());
    scene.subscribe(1);
    let real = installed("node/node_modules/.bin/claude");
    let front = format!(
        "#!/bin/sh\n[ \"$*\" = 'auth status' ] || exec '{}' \"$@\"\necho '{}' >~/.claude/.credentials.json\n",
        real.display(),
        document(Cli::Claude, &second, FAR_OFF)
    );
    scene.world.sh("rm ../bin/claude");
    scene
        .world
        .write(scene.world.root.join("bin/claude"), &front);
    scene.world.sh("chmod +x ../bin/claude");

    let run = scene.ends(json!({"read": [installed("node")]}), "green");

    assert_eq!(run["attempts"], 1);
    assert_eq!(scene.presented(), [second[0].clone(), third[0].clone()]);
    scene.assert_unrecorded(&[second, third].concat());
}

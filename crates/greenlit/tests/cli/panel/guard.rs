use greenlit_testkit::panel::Panel;
use rustix::process::Signal;
use serde_json::json;

use crate::{FIX, job, under_both, world};

#[test]
fn every_route_refuses_no_token_a_foreign_host_and_a_foreign_origin() {
    let world = world();
    let panel = Panel::start(&world);
    let described = panel.get("/openapi.json");
    let port = panel.host.rsplit(':').next().unwrap();
    let paths = described["paths"].as_object().unwrap();
    assert!(paths.len() > 50);
    for (path, operations) in paths {
        for method in operations
            .as_object()
            .unwrap()
            .keys()
            .map(|method| method.to_uppercase())
        {
            let path = path.replace(['{', '}'], "");
            assert_eq!(
                panel.send(&method, &path, &[], "").is(401)["error"],
                "not-signed-in"
            );
            panel
                .send(&method, &path, &[("authorization", "Bearer ")], "")
                .is(401);
            assert_eq!(
                panel
                    .call(
                        &method,
                        &path,
                        &[("host", &format!("evil.example:{port}"))],
                        ""
                    )
                    .is(403)["error"],
                "foreign-host"
            );
            assert_eq!(
                panel
                    .call(&method, &path, &[("origin", "http://evil.example")], "")
                    .is(403)["error"],
                "foreign-origin"
            );
        }
    }
    for host in [
        "localhost.evil.example",
        "evil.example@localhost",
        "192.0.2.1",
        "127.0.0.1.evil.example",
        "",
    ] {
        panel.call("GET", "/", &[("host", host)], "").is(403);
    }
    for origin in [
        "null",
        "http://127.0.0.1:1",
        &format!("https://{}", panel.host),
        &format!("http://localhost:{port}"),
    ] {
        panel
            .call("GET", "/api/runs", &[("origin", origin)], "")
            .is(403);
    }
    panel
        .call(
            "GET",
            "/api/runs",
            &[
                ("host", "localhost:9000"),
                ("origin", "http://localhost:9000"),
            ],
            "",
        )
        .is(200);
    panel
        .send("GET", &format!("/api/runs?token={}", panel.token), &[], "")
        .is(401);
    panel.send("GET", "/static/../api/runs", &[], "").is(401);
    assert_eq!(
        panel
            .call("POST", "/api/repos", &[], &"x".repeat(2 << 20))
            .status,
        413
    );
}

#[test]
fn the_link_gives_a_cookie_and_a_key_and_a_call_needs_both() {
    let world = world();
    let panel = Panel::start(&world);
    let page = panel.send("GET", "/", &[], "");
    assert!(
        page.status == 200
            && page
                .header("content-security-policy")
                .starts_with("default-src 'none'; script-src 'self';")
    );
    let wrong = panel.send("GET", "/?token=0", &[], "");
    assert_eq!((wrong.status, wrong.header("set-cookie")), (401, ""));

    let signed_in = panel.send("GET", panel.url.split_once(&panel.host).unwrap().1, &[], "");
    let (cookie, flags) = signed_in.header("set-cookie").split_once(';').unwrap();
    assert!(
        flags.contains("HttpOnly")
            && flags.contains("SameSite=Strict")
            && !cookie.contains(&panel.token)
    );
    let cookie = ("cookie", &*format!("other=é; {cookie}"));
    let key = (
        "x-greenlit-key",
        signed_in.header("location").strip_prefix("/#key=").unwrap(),
    );
    for (headers, status) in [(&[cookie][..], 401), (&[key], 401), (&[cookie, key], 200)] {
        panel.send("GET", "/api/runs", headers, "").is(status);
        panel
            .send("POST", "/api/inbox/retry", headers, "")
            .is(status);
        panel
            .send("GET", "/api/runs/0123456789/logs/a.log", headers, "")
            .is(if status == 200 { 404 } else { 401 });
    }

    let url = panel.url.clone();
    let token = panel.token.clone();
    panel.serving.signal(Signal::TERM);
    let ended = panel.serving.wait().exits(0);
    assert!(ended.stdout.trim() == url && !ended.stderr.contains(&token));
    assert_eq!(world.records_holding(&token), "");
    world
        .greenlit(&["panel"])
        .exits(2)
        .says("no panel is running");
    let again = Panel::start(&world);
    again.send("GET", "/api/runs", &[cookie, key], "").is(401);
    again
        .send(
            "GET",
            "/api/runs",
            &[("authorization", &format!("Bearer {token}"))],
            "",
        )
        .is(401);
}

#[test]
fn a_proxys_origin_is_allowed_only_when_it_is_named() {
    let world = world();
    let host = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let serving = world.start(&[
        "serve",
        "--port",
        &host.port().to_string(),
        "--origin",
        "https://panel.example",
    ]);
    greenlit_testkit::wait_until("it is up", || {
        world
            .greenlit(&["panel"])
            .stdout
            .starts_with("https://panel.example/?token=")
    });
    world
        .greenlit(&["serve", "--port", &host.port().to_string()])
        .exits(2)
        .says("cannot listen");
    let token = std::fs::read_to_string(world.state.join("keys/panel/token")).unwrap();
    let panel = Panel {
        serving,
        url: String::new(),
        host: host.to_string(),
        token,
    };
    panel
        .call(
            "GET",
            "/api/runs",
            &[
                ("host", "panel.example"),
                ("origin", "https://panel.example"),
            ],
            "",
        )
        .is(200);
    panel
        .call("GET", "/api/runs", &[("host", "other.example")], "")
        .is(403);
    assert!(
        panel
            .send(
                "GET",
                &format!("/?token={}", panel.token),
                &[("host", "panel.example")],
                ""
            )
            .header("set-cookie")
            .ends_with("Secure")
    );
}

#[test]
fn a_worker_reaches_the_port_and_finds_the_token_nowhere() {
    under_both(|sandbox| {
        let world = world();
        let panel = Panel::start_with(&world, &["--sandbox", sandbox]);
        let state = world.state.display();
        let pid = panel.serving.id();
        let socket = panel.host.replace(':', "/");
        // Spaced out, so that no redaction could hide a find.
        let worker = format!(
            "{{ env; cat '{state}'/keys/panel/* /proc/{pid}/cmdline /proc/{pid}/environ /proc/{pid}/fd/1 /proc/{pid}/root/'{state}'/keys/panel/token
               GREENLIT_HOME='{state}' '{}' panel; }} 2>&1 | tr -d '\\0' | sed 's/./& /g'
             bash -c 'exec 3<>/dev/tcp/{socket}; printf \"GET /api/runs HTTP/1.0\\r\\nhost: localhost\\r\\n\\r\\n\" >&3; head -n 1 <&3'
             {FIX}",
            env!("CARGO_BIN_EXE_greenlit")
        );
        let read = json!([
            world.root,
            world.state,
            world.state.join("keys/panel"),
            env!("CARGO_BIN_EXE_greenlit")
        ]);
        world.sign_job(job(&worker, json!({ "read": read })));
        let run = panel
            .post(&format!("{}/jobs/fix/run", panel.repo()), "*", json!({}))
            .is(200);
        let path = format!("/runs/{}", crate::text(&run["run"]));
        assert_eq!(
            panel.until(&path, |run| run["outcome"].is_string())["outcome"],
            "green"
        );
        let logs = panel.get(&format!("{path}/logs"));
        let all: String = super::column(&logs, "name")
            .iter()
            .map(|name| panel.get(&format!("{path}/logs/{name}")).to_string())
            .collect();
        assert!(
            all.contains("401 Unauthorized") && all.contains("P A T H ="),
            "{all}"
        );
        assert!(!all.replace(' ', "").contains(&panel.token));
    });
}

#[test]
fn a_plain_folder_is_not_copied_by_looking_and_its_snapshot_lacks_a_file_with_the_token() {
    let world = world();
    world.sh("rm -rf .git");
    world.sign_job(job(
        &format!("[ -e nohup.out ] || {FIX}"),
        json!({ "maxAttempts": 1 }),
    ));
    let panel = Panel::start(&world);
    world.write("nohup.out", &panel.url);
    panel.get(&format!("{}/jobs/fix", panel.repo()));
    assert_eq!(world.sh("find ../state/folders/*/objects -type f"), "");
    world
        .run()
        .says("The snapshot lacks nohup.out")
        .ends("green");
}

#[test]
fn a_killed_panels_address_is_not_given_out_while_the_next_one_starts() {
    let world = world();
    let killed = Panel::start(&world);
    killed.serving.signal(Signal::KILL);
    killed.serving.wait();
    let starting = std::fs::File::open(world.state.join("keys/panel/lock")).unwrap();
    starting.lock().unwrap();
    world
        .greenlit(&["panel"])
        .exits(2)
        .says("no panel is running");
}

//! What a job opens or closes of the network. Every server here is the test's own.

use greenlit_testkit::model::{Model, Reply};
use serde_json::json;

use crate::{FIX, job, signed, under_both, world};

fn server() -> (Model, u16) {
    let server = Model::start([Reply::say("")]);
    let port = server.url().rsplit(':').next().unwrap().parse().unwrap();
    (server, port)
}

fn get(port: u16) -> String {
    format!(
        "bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}; printf \"GET / HTTP/1.0\\r\\n\\r\\n\" >&3; grep -q 404 <&3'"
    )
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux gives a sandbox its own loopback"
)]
fn a_signed_host_port_is_the_only_one_that_a_stage_reaches_and_the_receipt_says_so() {
    under_both(|sandbox| {
        let (_open, port) = server();
        let (closed, other) = server();
        let close = json!([{ "name": "suite", "cmd": format!("{} && ! {} 2>/dev/null && sh check.sh", get(port), get(other)) }]);
        let world = signed(FIX, json!({ "hostPorts": [port], "close": close }));
        world
            .run_under(sandbox)
            .says("which is shared state")
            .ends("green");
        let receipt = &world
            .greenlit(&["verify", "last", "--json"])
            .exits(0)
            .json()["receipt"];
        assert_eq!(receipt["sharedState"], json!([format!("port {port}")]));
        assert!(closed.requests().is_empty());
    });
}

#[test]
fn a_signed_socket_can_be_used_and_its_neighbour_cannot() {
    under_both(|sandbox| {
        let world = world();
        let folder = tempfile::tempdir().unwrap();
        let [open, closed] = ["open", "closed"].map(|name| folder.path().join(name));
        let listeners =
            [&open, &closed].map(|path| std::os::unix::net::UnixListener::bind(path).unwrap());
        // This is a client of unix sockets that every machine with git has.
        let knock = |path: &std::path::Path| {
            format!("git credential-cache --socket '{}' exit", path.display())
        };
        let (told, heard) = std::sync::mpsc::channel();
        for (name, listener) in ["open", "closed"].into_iter().zip(listeners) {
            let told = told.clone();
            std::thread::spawn(move || {
                listener
                    .incoming()
                    .try_for_each(|_connection| told.send(name))
            });
        }
        let close = json!([{ "name": "suite", "cmd": format!("{}; {}; true", knock(&closed), knock(&open)) }]);
        world.sign_job(job(FIX, json!({ "hostSockets": [open], "close": close })));
        world
            .run_under(sandbox)
            .says("which is shared state")
            .ends("already-green");
        assert_eq!(heard.try_iter().collect::<Vec<_>>(), ["open"]);
    });
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux gives a sandbox its own loopback"
)]
fn a_limited_worker_reaches_the_named_server_and_no_other_by_any_way() {
    under_both(|sandbox| {
        let (named, port) = server();
        let (second, other) = server();
        let through_the_proxy =
            |port| format!("NO_PROXY= no_proxy= git ls-remote http://127.0.0.1:{port}/proxied");
        let worker = format!(
            "{}; {}; {}; {} && {FIX}",
            get(other),
            through_the_proxy(other),
            through_the_proxy(port),
            get(port)
        );
        let world = signed(
            &worker,
            json!({ "workerNetwork": [format!("127.0.0.1:{port}")] }),
        );
        world
            .run_under(sandbox)
            .says(&format!(
                "127.0.0.1:{other} is not in the job's `workerNetwork`"
            ))
            .ends("green");
        assert!(second.requests().is_empty());
        assert!(
            named
                .requests()
                .iter()
                .any(|request| request.target.starts_with("/proxied"))
        );

        world.sign_job(job(&worker, json!({})));
        world.run_under(sandbox).ends("green");
        assert!(!second.requests().is_empty());
    });
}

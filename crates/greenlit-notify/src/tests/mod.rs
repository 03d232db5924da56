//! These are inside the crate so that they can shorten the waits between tries.

mod channels;
mod commands;
mod digests;
mod mail;
mod retries;
mod services;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use greenlit_core::retry::RetryPolicy;
use greenlit_net::Route;
use greenlit_sandbox::Variables;

use crate::retry::Patience;
use crate::{Channel, Digest, Kind, Undelivered};

const SLACK_KEY: &str = "k7Qp2VxL9dRw4ZtY6bNc8MfH";
const BOT_TOKEN: &str = "123456:made-up_bot-key-8d41c07e";
/// The one that the Standard Webhooks project tests its libraries with.
const WEBHOOK_SECRET: &str = concat!("whsec", "_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw");

const QUICK: Patience = Patience {
    retry: RetryPolicy::doubling(3, Duration::from_millis(1)),
    deadline: Duration::from_mins(2),
};
const IMPATIENT: Patience = Patience {
    deadline: Duration::from_millis(100),
    ..QUICK
};

fn halt() -> Digest {
    Digest {
        key: "shop/2/halted/7".into(),
        kind: Kind::Halted,
        project_id: "shop".into(),
        project_title: "The shop".into(),
        round: Some(2),
        round_title: "Checkout".into(),
        version: 7,
        what_landed: vec!["Add the cart".into()],
        evidence: vec!["suite: 2 of 40 tests fail".into()],
        likely_cause: "The tax table is missing.".into(),
        next_step: "cd 'my  shop' && greenlit rerun r1 -m '<why>'".into(),
        how_to_stop: "greenlit halt r1".into(),
        link: "https://forge.test/shop/pull/4?a=1&b=2".into(),
        what_halted: "The budget is spent.".into(),
    }
}

fn blank(kind: Kind) -> Digest {
    Digest {
        key: String::new(),
        kind,
        project_id: String::new(),
        project_title: String::new(),
        round: None,
        round_title: String::new(),
        version: 0,
        what_landed: Vec::new(),
        evidence: Vec::new(),
        likely_cause: String::new(),
        next_step: String::new(),
        how_to_stop: String::new(),
        link: String::new(),
        what_halted: String::new(),
    }
}

fn slack(origin: &str) -> Channel {
    Channel::Slack {
        url: format!("{origin}/services/T1/B2/{SLACK_KEY}")
            .parse()
            .unwrap(),
    }
}

fn telegram(api: &str) -> Channel {
    Channel::Telegram {
        token: BOT_TOKEN.into(),
        chat: "-1001".into(),
        api: api.parse().unwrap(),
    }
}

fn webhook(url: &str) -> Channel {
    Channel::Webhook {
        url: url.parse().unwrap(),
        secret: WEBHOOK_SECRET.into(),
    }
}

fn email(server: &str, password: Option<&str>) -> Channel {
    Channel::Email {
        server: server.parse().unwrap(),
        user: password.map(|_| "bot".into()),
        password: password.map(str::to_owned),
        from: "greenlit <bot@shop.test>".into(),
        to: vec!["ann@shop.test".into(), "bo@shop.test".into()],
    }
}

fn command(argv: &[&str]) -> Channel {
    Channel::Command {
        argv: argv.iter().map(|&word| word.into()).collect(),
    }
}

async fn deliver(channel: &Channel, digest: &Digest) -> Result<(), Undelivered> {
    channel
        .deliver_with(QUICK, digest, &Route::default(), &Variables::default())
        .await
}

/// A server on loopback that does the same to every caller, for misbehaviour that the testkit's
/// servers lack.
fn server(serve: fn(&mut TcpStream) -> std::io::Result<()>) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|mut client| _ = serve(&mut client))
    });
    address
}

fn say_nothing(client: &mut TcpStream) -> std::io::Result<()> {
    client.read_to_end(&mut Vec::new()).map(drop)
}

fn never_stop(client: &mut TcpStream) -> std::io::Result<()> {
    loop {
        client.write_all(&[b'x'; 4096])?;
    }
}

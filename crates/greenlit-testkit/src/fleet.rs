//! A real Temporal server on loopback, an owner, and machines that each have a home of their own.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream, UdpSocket};
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::Value;

use crate::panel::Panel;
use crate::{Done, Running, World, installed, text, wait_until};

/// Below the ports that the system hands out by itself, so that it is still free when a program is
/// started on it again.
pub fn free_address() -> String {
    // The UDP port of the same number tells the tests in other processes that it is taken.
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    for port in 10_000..30_000 {
        let address = (Ipv4Addr::LOCALHOST, port);
        if let Ok(claim) = UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            CLAIMS.lock().unwrap().push(claim);
            return format!("127.0.0.1:{port}");
        }
    }
    panic!("no port is free");
}

pub struct Temporal {
    pub address: String,
    pub server: Running,
    home: tempfile::TempDir,
}

fn temporal(home: &Path) -> Command {
    let mut command = Command::new(installed("fleet/conda/bin/temporal"));
    command.env_clear().env("HOME", home).current_dir(home);
    command
}

impl Temporal {
    /// It keeps nothing once it is stopped.
    pub fn start_at(address: String) -> Self {
        let home = tempfile::tempdir().unwrap();
        let port = address.rsplit(':').next().unwrap();
        let args = [
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            port,
        ];
        let server = Running::start(temporal(home.path()).args(args));
        let mut temporal = Self {
            address,
            server,
            home,
        };
        wait_until("Temporal is up", || {
            assert!(!temporal.server.has_ended(), "{}", temporal.server.said());
            TcpStream::connect(&temporal.address).is_ok()
                && temporal.ask(&["workflow", "count"]).code == Some(0)
        });
        temporal
    }

    pub fn ask(&self, args: &[&str]) -> Done {
        Running::start(temporal(self.home.path()).args(args).args([
            "--address",
            &self.address,
            "-o",
            "json",
        ]))
        .wait()
    }

    pub fn workflows(&self) -> Vec<String> {
        let all = self.ask(&["workflow", "list"]).exits(0).json();
        all.as_array()
            .into_iter()
            .flatten()
            .map(|one| text(&one["execution"]["workflowId"]).to_owned())
            .collect()
    }

    /// Every workflow's history, with its payloads decoded.
    pub fn histories(&self) -> String {
        fn decoded(value: &Value) -> String {
            use base64::Engine as _;
            match value {
                Value::String(text) => base64::engine::general_purpose::STANDARD
                    .decode(text)
                    .map_or(format!("{text}\n"), |bytes| {
                        format!("{text} {}\n", String::from_utf8_lossy(&bytes))
                    }),
                Value::Array(items) => items.iter().map(decoded).collect(),
                Value::Object(fields) => fields.values().map(decoded).collect(),
                _ => String::new(),
            }
        }
        self.workflows()
            .iter()
            .map(|id| decoded(&self.ask(&["workflow", "show", "-w", id]).exits(0).json()))
            .collect()
    }
}

/// What the owner and its machines have in common.
pub struct Fleet {
    pub temporal: Temporal,
    /// Of the owner's route.
    pub address: String,
    binary: String,
    heartbeat: String,
}

pub struct Machine {
    pub name: String,
    world: World,
}

impl Deref for Machine {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Machine {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl Fleet {
    pub fn new(binary: &str, heartbeat: u32) -> Self {
        let temporal = Temporal::start_at(free_address());
        let address = free_address();
        Self {
            temporal,
            address,
            binary: binary.into(),
            heartbeat: heartbeat.to_string(),
        }
    }

    #[track_caller]
    pub fn serve(&self, owner: &World) -> Panel {
        let args = [
            "--temporal",
            &self.temporal.address,
            "--fleet-listen",
            &self.address,
            "--heartbeat",
            &self.heartbeat,
        ];
        Panel::start_with(owner, &args)
    }

    /// One that has run the owner's invitation to `address`, and is not trusted yet. It comes with
    /// its key.
    #[track_caller]
    pub fn stranger(&self, owner: &World, name: &str, address: &str) -> (Machine, String) {
        let mut world = World::new(&self.binary, &[]);
        owner
            .env
            .get("LATCH")
            .into_iter()
            .for_each(|latch| _ = world.set("LATCH", latch));
        world
            .set("ANTHROPIC_API_KEY", format!("model-key-of-{name}"))
            .link("greenlit", self.binary.as_ref());
        let invitation = owner
            .greenlit(&["fleet", "invite", address])
            .exits(0)
            .stdout;
        let joined: Value =
            serde_json::from_str(&world.sh(&format!("{} --json", invitation.trim()))).unwrap();
        (
            Machine {
                name: name.into(),
                world,
            },
            text(&joined["key"]).into(),
        )
    }

    #[track_caller]
    pub fn machine_through(&self, owner: &World, name: &str, address: &str) -> Machine {
        let (machine, key) = self.stranger(owner, name, address);
        owner.greenlit(&["fleet", "trust", name, &key]).exits(0);
        machine
    }

    #[track_caller]
    pub fn machine(&self, owner: &World, name: &str) -> Machine {
        self.machine_through(owner, name, &self.address)
    }

    #[track_caller]
    pub fn work(&self, machine: &Machine, more: &[&str]) -> Running {
        machine.work_through(&self.temporal.address, more)
    }
}

impl Machine {
    /// Returns once the owner has welcomed it.
    #[track_caller]
    pub fn work_through(&self, temporal: &str, more: &[&str]) -> Running {
        let mut working = self.start(&[&["fleet", "work", "--temporal", temporal], more].concat());
        wait_until("it works", || {
            working.said().contains("Working as") || working.has_ended()
        });
        assert!(!working.has_ended(), "{}", working.said());
        working
    }
}

/// A way to a port on loopback that can be cut. It then takes connections, and passes nothing on.
pub struct Cable {
    pub address: String,
    /// Whether it is cut, and every socket that it has open.
    state: Arc<Mutex<(bool, Vec<TcpStream>)>>,
}

impl Cable {
    pub fn to(target: &str) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let target = target.to_owned();
        let cable = Self {
            address: listener.local_addr().unwrap().to_string(),
            state: Arc::default(),
        };
        let state = Arc::downgrade(&cable.state);
        std::thread::spawn(move || {
            for (near, state) in listener
                .incoming()
                .flatten()
                .map_while(|near| Some((near, state.upgrade()?)))
            {
                let (is_cut, sockets) = &mut *state.lock().unwrap();
                if *is_cut {
                    sockets.push(near);
                } else if let Ok(far) = TcpStream::connect(&target) {
                    for (from, to) in [(&near, &far), (&far, &near)] {
                        let mut from = from.try_clone().unwrap();
                        let mut to = to.try_clone().unwrap();
                        std::thread::spawn(move || {
                            (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                        });
                    }
                    sockets.extend([near, far]);
                }
            }
        });
        cable
    }

    pub fn set_cut(&self, is_cut: bool) {
        let mut state = self.state.lock().unwrap();
        state.0 = is_cut;
        state
            .1
            .drain(..)
            .for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.set_cut(true);
    }
}

/// Writes `ca.pem`, and a `.pem` and a `.key` each for `server` (called temporal.test) and
/// `client`.
pub fn write_certificates(dir: &Path) {
    let mut authority = CertificateParams::default();
    authority
        .distinguished_name
        .push(DnType::CommonName, "test authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let write = |name: &str, kind: &str, der: &[u8]| {
        use base64::Engine as _;
        let lines: Vec<_> = der
            .chunks(48)
            .map(|line| base64::engine::general_purpose::STANDARD.encode(line))
            .collect();
        std::fs::write(
            dir.join(name),
            format!(
                "-----BEGIN {kind}-----\n{}\n-----END {kind}-----\n",
                lines.join("\n")
            ),
        )
        .unwrap();
    };
    write("ca.pem", "CERTIFICATE", authority.der());
    for (name, host) in [("server", "temporal.test"), ("client", "client.test")] {
        let key = KeyPair::generate().unwrap();
        let signed = CertificateParams::new([host.to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        write(&format!("{name}.pem"), "CERTIFICATE", signed.der());
        write(&format!("{name}.key"), "PRIVATE KEY", &key.serialize_der());
    }
}

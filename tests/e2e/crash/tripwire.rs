//! A loopback proxy that stops a client dead at one chosen request.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

pub struct Tripwire {
    pub port: u16,
    tripped: Arc<AtomicBool>,
}

impl Tripwire {
    /// Forwards to `target` until a request begins with `wire`. That one, and all after it, go nowhere.
    pub fn new(target: u16, wire: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tripwire = Self { port: listener.local_addr().unwrap().port(), tripped: Arc::default() };
        let tripped = Arc::clone(&tripwire.tripped);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (wire, tripped) = (wire.clone(), Arc::clone(&tripped));
                thread::spawn(move || forward(client, target, &wire, &tripped));
            }
        });
        tripwire
    }

    pub fn has_tripped(&self) -> bool {
        self.tripped.load(Ordering::SeqCst)
    }
}

fn forward(mut client: TcpStream, target: u16, wire: &str, tripped: &AtomicBool) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", target))?;
    server.set_nodelay(true).and(client.set_nodelay(true))?;
    let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut answers, &mut back));
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        tripped.fetch_or(buffer[..length].starts_with(wire.as_bytes()), Ordering::SeqCst);
        if !tripped.load(Ordering::SeqCst) {
            server.write_all(&buffer[..length])?;
        }
    }
    server.shutdown(Shutdown::Both)
}

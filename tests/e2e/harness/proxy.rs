//! A TCP proxy on loopback, whose network can fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    link: Link,
    streams: Vec<TcpStream>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Link {
    #[default]
    Open,
    Stalled,
    Cut,
    Dropped,
}

impl Proxy {
    /// Forwards to this port on 127.0.0.1.
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.state.lock().unwrap();
                match state.link {
                    Link::Dropped => return,
                    Link::Cut => continue,
                    Link::Open | Link::Stalled => {}
                }
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, shared) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
                    thread::spawn(move || shared.forward(from, to));
                }
                state.streams.extend([client, server]);
            }
        });
        proxy
    }

    /// Closes every connection, and each new one.
    pub fn cut(&self) {
        self.set(Link::Cut);
    }

    /// Keeps connections open but holds their bytes back, as when packets are lost.
    pub fn stall(&self) {
        self.set(Link::Stalled);
    }

    pub fn restore(&self) {
        self.set(Link::Open);
    }

    fn set(&self, link: Link) {
        let mut state = self.shared.state.lock().unwrap();
        state.link = link;
        if matches!(link, Link::Cut | Link::Dropped) {
            for stream in state.streams.drain(..) {
                let _ = stream.shutdown(Shutdown::Both);
            }
        }
        self.shared.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Link::Dropped);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn forward(&self, mut from: TcpStream, mut to: TcpStream) {
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            drop(self.changed.wait_while(self.state.lock().unwrap(), |state| state.link == Link::Stalled));
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                let _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    }
}

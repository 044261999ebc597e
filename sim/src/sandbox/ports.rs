//! Ports for processes that must be told where to listen.

use std::io;
use std::net::{TcpListener, TcpStream};

/// A port on loopback that the kernel gives to no one else for a minute.
///
/// A port that was merely free may be handed out again before its process listens. This one is left with a closed
/// connection in TIME_WAIT, which bars that, and does not hinder a listener that sets `SO_REUSEADDR`.
pub fn reserve_port() -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let caller = TcpStream::connect(address)?;
    // The side that closes first is the one that waits.
    drop(listener.accept()?);
    drop(caller);
    Ok(address.port())
}

pub(super) fn reserve_three() -> io::Result<[u16; 3]> {
    Ok([reserve_port()?, reserve_port()?, reserve_port()?])
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_given_only_to_a_listener_that_names_it() {
        let port = reserve_port().unwrap();
        let any = || TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        // Several times the number of ports that Linux draws from.
        assert!((0..50_000).all(|_| any() != port));
        TcpListener::bind(("127.0.0.1", port)).unwrap();
    }
}

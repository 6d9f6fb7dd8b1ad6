//! Starting a thread that nobody joins.

use std::sync::mpsc;
use std::thread::Builder;

/// The thread detaches itself. If its starter did, glibc could read the thread's record after the thread had ended
/// and its stack, which holds the record, had been unmapped.
pub fn spawn_detached(builder: Builder, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let (sender, own_handle) = mpsc::sync_channel(1);
    let handle = builder.spawn(move || {
        work();
        drop(own_handle.recv());
    })?;
    sender.send(handle).expect("the thread waits for its handle");
    Ok(())
}

//! Samples processor time with `SIGPROF`. The handler sends addresses through a pipe to a thread that names them.

use std::ffi::{CStr, c_int};
use std::io::{BufReader, PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use cilica_vm::Runtime;
use cilica_vm::watch::Interrupted;
use hashbrown::HashMap;

use super::tree::{Frame, Kind, Tree};

/// The kernel's tick may be slower, and then sets the rate.
const MICROSECONDS: i64 = 1000;
/// Waking the naming thread costs more than a sample does, so samples wait for it in the pipe.
const PAUSE: Duration = Duration::from_millis(20);
const PIPE_BYTES: c_int = 1 << 20;
/// A write of this many words to a pipe is made whole or not at all.
const MESSAGE_WORDS: usize = libc::PIPE_BUF / 8;
/// A message starts with its length in words, which is zero for the last, and the interrupted address. Then comes
/// the thread's name if the flag is set, and otherwise what `Interrupted::walk` gives.
const IS_THREAD_NAME: usize = 1 << 16;

/// The signal's handler belongs to the process.
static PIPE: AtomicI32 = AtomicI32::new(-1);

pub struct Sampler(JoinHandle<()>);

impl Sampler {
    pub fn start(runtime: &'static Runtime, tree: &'static Mutex<Tree>) -> std::io::Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        PIPE.store(writer.into_raw_fd(), Ordering::Release);
        let namer = Namer { runtime, natives: HashMap::new() };
        let thread =
            std::thread::Builder::new().name("cilica profiler".into()).spawn(move || namer.read(reader, tree))?;
        // SAFETY: all zeros is a valid `sigaction`, and the handler has the `SA_SIGINFO` signature.
        unsafe {
            libc::fcntl(PIPE.load(Ordering::Acquire), libc::F_SETFL, libc::O_NONBLOCK);
            libc::fcntl(PIPE.load(Ordering::Acquire), libc::F_SETPIPE_SZ, PIPE_BYTES);
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_tick as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGPROF, &action, std::ptr::null_mut());
        }
        set_timer(MICROSECONDS)?;
        Ok(Self(thread))
    }

    pub fn stop(self) {
        let _ = set_timer(0);
        while !send(&[0]) && !self.0.is_finished() {
            std::thread::yield_now();
        }
        self.0.thread().unpark();
        let _ = self.0.join();
    }
}

fn set_timer(microseconds: i64) -> std::io::Result<()> {
    let period = libc::timeval { tv_sec: 0, tv_usec: microseconds };
    let timer = libc::itimerval { it_interval: period, it_value: period };
    // SAFETY: the record is valid, and the old one is not asked for.
    let failed = unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) } != 0;
    if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}

/// False if the pipe is full.
fn send(words: &[usize]) -> bool {
    // SAFETY: the words are readable, and the pipe is never closed.
    unsafe { libc::write(PIPE.load(Ordering::Acquire), words.as_ptr().cast(), size_of_val(words)) > 0 }
}

unsafe extern "C" fn on_tick(_: c_int, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: the kernel passes a valid context, and `errno` is this thread's.
    let (interrupted, errno) = unsafe { (Interrupted::at(context), *libc::__errno_location()) };
    let (mut message, mut length) = ([0; MESSAGE_WORDS], 2);
    let is_managed = interrupted.walk(&mut |word| {
        message[length] = word;
        length += 1;
        length < MESSAGE_WORDS
    });
    if !is_managed {
        length = 4;
        // SAFETY: a thread's name takes two words at most.
        unsafe { libc::prctl(libc::PR_GET_NAME, message[2..].as_mut_ptr()) };
    }
    (message[0], message[1]) = (length | if is_managed { 0 } else { IS_THREAD_NAME }, interrupted.pc);
    send(&message[..length]);
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

struct Namer {
    runtime: &'static Runtime,
    natives: HashMap<usize, Frame>,
}

impl Namer {
    fn read(mut self, pipe: PipeReader, tree: &Mutex<Tree>) {
        let mut pipe = BufReader::with_capacity(PIPE_BYTES as usize, pipe);
        let mut next = || {
            if pipe.buffer().is_empty() {
                std::thread::park_timeout(PAUSE);
            }
            let mut word = [0; 8];
            pipe.read_exact(&mut word).ok().map(|()| usize::from_ne_bytes(word))
        };
        while let Some(header @ 1..) = next() {
            let words: Vec<_> = (1..header % IS_THREAD_NAME).map_while(|_| next()).collect();
            let tree = &mut tree.lock().expect("poisoned");
            let stack = if header & IS_THREAD_NAME == 0 {
                self.stack(&words, tree)
            } else {
                let name: Vec<u8> =
                    words[1..].iter().flat_map(|word| word.to_ne_bytes()).take_while(|&byte| byte != 0).collect();
                vec![tree.frame(&format!("[thread {}]", String::from_utf8_lossy(&name)), Kind::Native)]
            };
            tree.add(&stack, 1);
        }
    }

    fn stack(&mut self, words: &[usize], tree: &mut Tree) -> Vec<Frame> {
        let (runtime, mut stack) = (self.runtime, Vec::new());
        let mut add = |pc, is_return, stack: &mut Vec<Frame>| {
            runtime.look_at_address(pc, is_return, |found| {
                stack.extend(found.methods.into_iter().map(|running| tree.frame_of(running)));
                found.has_frame
            })
        };
        let has_frame = add(words[0], false, &mut stack);
        for &pc in words.iter().skip(if has_frame == Some(false) { 1 } else { 2 }) {
            add(pc, true, &mut stack);
        }
        if has_frame.is_none() {
            stack.insert(
                0,
                *self.natives.entry(words[0]).or_insert_with(|| tree.frame(&native_name(words[0]), Kind::Native)),
            );
        }
        if words.len() + 1 == MESSAGE_WORDS {
            stack.push(tree.frame("[older frames]", Kind::Native));
        }
        stack
    }
}

fn native_name(pc: usize) -> String {
    let find = |address: usize| {
        // SAFETY: all zeros is a valid record, and `dladdr` takes any address.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as *const _, &mut info) != 0).then_some(info)
        }
    };
    // SAFETY: the loader's names are C strings.
    let text = |name: *const libc::c_char| (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
    let own = find(native_name as *const () as usize).map(|info| info.dli_fbase);
    let Some(info) = find(pc).filter(|info| Some(info.dli_fbase) != own) else { return "[runtime]".into() };
    let path = text(info.dli_fname).unwrap_or_default();
    let library = path.rsplit('/').next().unwrap_or_default();
    text(info.dli_sname).map_or_else(|| format!("[{library}]"), |symbol| format!("[{library} {symbol}]"))
}

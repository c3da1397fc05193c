//! Two threads serve requests, and never forget a session. At the end it prints its own count of live bytes.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Mutex;
use std::time::Duration;

#[cfg(feature = "mimalloc")]
use mimalloc::MiMalloc as Inner;
#[cfg(feature = "tikv-jemallocator")]
use tikv_jemallocator::Jemalloc as Inner;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static LIVE: AtomicUsize = AtomicUsize::new(0);
static SESSIONS: Mutex<BTreeMap<usize, Vec<u8>>> = Mutex::new(BTreeMap::new());

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size(), Relaxed);
        Inner.alloc(layout)
    }
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size(), Relaxed);
        Inner.alloc_zeroed(layout)
    }
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        LIVE.fetch_add(size.wrapping_sub(layout.size()), Relaxed);
        Inner.realloc(block, layout, size)
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        Inner.dealloc(block, layout)
    }
}

#[repr(align(256))]
struct Aligned(#[allow(dead_code)] u8);

fn serve(request: usize) {
    let mut reply = String::new();
    for line in 0..request % 20 {
        reply += &format!("line {line} of request {request}\n");
    }
    black_box((reply, vec![0u8; request % 5000], Box::new(Aligned(1))));
    let session = vec![1u8; 500 + request % 1000]; // the leak
    SESSIONS.lock().unwrap().insert(request, session);
}

fn main() {
    std::thread::scope(|scope| {
        for first in 0..2 {
            scope.spawn(move || {
                for request in (first..60_000).step_by(2) {
                    serve(request);
                    if request % 50 < 2 {
                        std::thread::sleep(Duration::from_millis(1));
                    }
                }
            });
        }
    });
    // The standard library frees things as it exits, and so do threads after a scope has ended.
    std::thread::sleep(Duration::from_millis(100));
    let mut output = std::io::stdout().lock();
    writeln!(output, "{}", LIVE.load(Relaxed)).unwrap();
    extern "C" {
        fn _exit(status: i32) -> !;
    }
    unsafe { _exit(0) }
}

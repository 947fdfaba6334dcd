use std::process::ExitCode;
use std::{env, thread};

use clap::Parser;
use plimsoll::api::text::for_terminal;
use plimsoll::cli::Cli;

// Decoding large lists fragments the system allocator, which then keeps the memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Without this variable, candle reads /proc/cpuinfo before every matrix product.
    const THREADS: &str = "RAYON_NUM_THREADS";
    if let (None, Ok(cores)) = (env::var_os(THREADS), thread::available_parallelism()) {
        // SAFETY: no other thread has started yet.
        unsafe { env::set_var(THREADS, cores.to_string()) };
    }
    match Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", for_terminal(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

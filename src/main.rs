//! The `triplewire` program.

fn main() -> std::process::ExitCode {
    triplewire::enable_workers();
    triplewire::cli::main()
}

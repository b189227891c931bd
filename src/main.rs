//! The `triplewire` program.

fn main() -> std::process::ExitCode {
    triplewire::cli::main()
}

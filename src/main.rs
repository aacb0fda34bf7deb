fn main() -> std::process::ExitCode {
    kindlab::cli::main()
}

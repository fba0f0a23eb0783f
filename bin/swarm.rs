//! The `swarm` program. The same binary is the command line, the coordinator, each worker and each
//! keeper, and the library tells from the arguments which it is to be.

fn main() -> std::process::ExitCode {
    swarm::main()
}

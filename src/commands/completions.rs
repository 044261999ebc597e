//! `fleetwright completions`.

use crate::output;

pub fn run(shell: clap_complete::Shell, mut command: clap::Command) -> anyhow::Result<()> {
    // Straight to standard output, the generator would panic on a closed pipe.
    let (mut script, name) = (Vec::new(), command.get_name().to_owned());
    clap_complete::generate(shell, &mut command, name, &mut script);
    output::print(String::from_utf8(script)?)
}

//! The alert rules, by promtool.

use std::process::Command;

use crate::{need_program, run};

#[test]
#[ignore = "needs promtool"]
fn the_alert_rules_are_sound_and_each_fires_for_its_cause() {
    need_program("promtool");
    for arguments in [["check", "rules", "alerts.yaml"], ["test", "rules", "alerts-test.yaml"]] {
        let mut command = Command::new("promtool");
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/monitoring")).args(arguments);
        let ran = run(command, "");
        assert_eq!(ran.status, Some(0), "{}{}", ran.out, ran.errors);
    }
}

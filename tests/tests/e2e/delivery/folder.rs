use std::{fs, os::unix::fs::symlink, path::Path};

use wasmcontroller_tests::*;

use super::{assert_still_running, rule, start, wait_for_version};

fn write_controller(test: &Test, dir: &Path, version: &str) {
    let folder = dir.join(test.rule().name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("site.wasm"), versioned_module(version)).unwrap();
    fs::write(folder.join("rule.yaml"), test.expand(&rule("site.wasm"))).unwrap();
}

fn custom_section(name: &str, text: &str) -> Vec<u8> {
    wat::parse_str(format!("(module (@custom {name:?} {text:?}))")).unwrap().split_off(8)
}

#[test]
fn a_file_module_may_come_after_its_rule_and_is_reloaded() {
    let test = start();
    test.rule().put([("rule.yaml", rule("file:shared.wasm"))]);
    let _host = test.host().start();
    test.rule().wait_for_message("there is no shared.wasm");
    for version in ["1", "2"] {
        fs::write(test.controllers_dir().join("shared.wasm"), versioned_module(version)).unwrap();
        wait_for_version(&test, version);
    }
}

#[test]
fn a_half_copied_module_leaves_the_last_one_running() {
    let test = start();
    let path = test.controllers_dir().join(test.expand("$RULE.wasm"));
    let section = custom_section("wasmcontroller:rule.yaml", &test.expand(&rule("ignored.wasm")));
    let whole = |version| [versioned_module(version), section.clone()].concat();
    fs::write(&path, whole("1")).unwrap();
    let _host = test.host().start();
    wait_for_version(&test, "1");

    for (length, cause) in [(40, "cut short"), (versioned_module("2").len(), "no longer has a rule inside")] {
        fs::write(&path, &whole("2")[..length]).unwrap();
        test.rule().wait_for_message(cause);
        assert_still_running(&test, "1");
    }
    fs::write(&path, whole("2")).unwrap();
    wait_for_version(&test, "2");
}

#[test]
fn a_rule_survives_an_editors_save_and_the_loss_of_its_folder() {
    let test = start();
    let dir = test.controllers_dir();
    write_controller(&test, &dir, "1");
    let host = test.host().start();
    let child = wait_for_version(&test, "1");

    let folder = test.rule().folder();
    fs::write(folder.join("next.wasm"), versioned_module("2")).unwrap();
    fs::rename(folder.join("rule.yaml"), folder.join("rule.yaml~")).unwrap();
    fs::write(folder.join("rule.yaml"), test.expand(&rule("next.wasm"))).unwrap();
    wait_for_version(&test, "2");

    fs::rename(&dir, test.dir().join("old")).unwrap();
    host.wait_for_log("cannot read the controllers folder");
    assert_still_running(&test, "2");
    write_controller(&test, &test.dir().join("new"), "3");
    fs::rename(test.dir().join("new"), &dir).unwrap();
    assert_eq!(wait_for_version(&test, "3")["metadata"]["uid"], child["metadata"]["uid"]);
}

#[test]
fn a_mounted_volumes_link_swap_is_followed() {
    let test = start();
    let (dir, name) = (test.controllers_dir(), test.rule().name);
    let mount = |version: &str| {
        write_controller(&test, &dir.join(format!("..{version}")), version);
        symlink(format!("..{version}"), dir.join("..data_tmp")).unwrap();
        fs::rename(dir.join("..data_tmp"), dir.join("..data")).unwrap();
    };
    mount("1");
    symlink(format!("..data/{name}"), dir.join(&name)).unwrap();
    let _host = test.host().start();
    wait_for_version(&test, "1");
    for (old, new) in [("1", "2"), ("2", "3")] {
        mount(new);
        fs::remove_dir_all(dir.join(format!("..{old}"))).unwrap();
        wait_for_version(&test, new);
    }
}

//! Turns the target PHP's version and build flags into `cfg`s, and generates bindings from its headers.
//! Those of ext-php-rs lack the drivers and much of the engine.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ext_php_rs_build::{ApiVersion, PHPInfo, find_php, path_from_env};

const HEADERS: &str = "php php_ini php_network ext/standard/info zend_attributes zend_closures zend_enum \
    zend_exceptions zend_fibers zend_generators zend_inheritance zend_weakrefs";

/// A PHP that was built without one of these extensions lacks its header. The `cfg` says which it has.
const OPTIONAL_HEADERS: [(&str, &[&str]); 2] = [
    ("pdo", &["ext/pdo/php_pdo_driver.h"]),
    ("mysqlnd", &["ext/mysqlnd/mysqlnd.h", "ext/mysqlnd/mysqlnd_alloc.h", "ext/mysqlnd/mysqlnd_ext_plugin.h"]),
];

fn main() -> Result<()> {
    let php = PHPInfo::get(&find_php()?)?;
    let version: ApiVersion = php.zend_version()?.try_into()?;
    ensure!(
        (ApiVersion::Php82..=ApiVersion::Php85).contains(&version),
        "windwalker_pool needs PHP 8.2 to 8.5, and this is PHP {}",
        php.version()?
    );

    ext_php_rs_build::emit_rerun_if_env_changed();
    ext_php_rs_build::emit_check_cfg();
    ext_php_rs_build::emit_php_cfg_flags(version);
    if php.thread_safety()? {
        println!("cargo:rustc-cfg=php_zts");
    }
    if php.debug()? {
        println!("cargo:rustc-cfg=php_debug");
    }
    // PHP's symbols come from the process that loads the library.
    if std::env::var("CARGO_CFG_TARGET_OS")? == "macos" {
        println!("cargo:rustc-link-arg=-Wl,-undefined,dynamic_lookup");
    }
    generate_bindings()
}

fn generate_bindings() -> Result<()> {
    let php_config = path_from_env("PHP_CONFIG").unwrap_or_else(|| "php-config".into());
    let includes = Command::new(&php_config).arg("--includes").output().context("php-config cannot be run")?;
    let includes = String::from_utf8(includes.stdout)?;
    let has_header =
        |header| includes.split_whitespace().any(|flag| Path::new(flag.trim_start_matches("-I")).join(header).exists());

    let mut source: String = HEADERS.split_whitespace().map(|header| format!("#include <{header}.h>\n")).collect();
    source += "#ifndef ZEND_ACC_PROTECTED_SET\n#define ZEND_ACC_PROTECTED_SET 0\n#endif\n";
    for (name, headers) in OPTIONAL_HEADERS {
        println!("cargo:rustc-check-cfg=cfg({name})");
        // The hooks below mysqlnd need PDO's header too.
        if has_header(headers[0]) && has_header(OPTIONAL_HEADERS[0].1[0]) {
            println!("cargo:rustc-cfg={name}");
            source.extend(headers.iter().map(|header| format!("#include <{header}>\n")));
        }
    }
    let bindings = bindgen::builder()
        .header_contents("bindings.h", &source)
        .clang_args(includes.split_whitespace())
        .clang_arg("-D_GNU_SOURCE")
        .allowlist_file(".*/(Zend|main|ext)/.*")
        .allowlist_var("ZEND_ACC_PROTECTED_SET")
        // `sys.rs` has one that is easier to read and write.
        .blocklist_type("zval")
        .prepend_enum_name(false)
        .layout_tests(false)
        .derive_debug(false)
        .generate()?;
    Ok(bindings.write_to_file(PathBuf::from(std::env::var("OUT_DIR")?).join("bindings.rs"))?)
}

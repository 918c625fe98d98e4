//! Turns the target PHP's version and build flags into `cfg`s.

use anyhow::{Result, ensure};
use ext_php_rs_build::{ApiVersion, PHPInfo, find_php};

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
    Ok(())
}

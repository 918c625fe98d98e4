//! Turns the target PHP's version and build flags into `cfg`s, and generates the bindings that
//! ext-php-rs lacks.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ext_php_rs_build::{ApiVersion, PHPInfo, find_php, path_from_env};

/// A PHP that was built without one of these extensions lacks its header. The `cfg` says which it has.
const OPTIONAL_HEADERS: [(&str, &[&str]); 2] = [
    ("pdo", &["ext/pdo/php_pdo_driver.h"]),
    ("mysqlnd", &["ext/mysqlnd/mysqlnd.h", "ext/mysqlnd/mysqlnd_alloc.h", "ext/mysqlnd/mysqlnd_ext_plugin.h"]),
];

/// Macros of PHP's that bindgen cannot work out. Each gets a constant of its name after `VALUE_OF_`.
const MACROS: &str = "GC_INFO_MASK GC_NOT_COLLECTABLE IS_OBJ_WEAKLY_REFERENCED IS_OBJ_DESTRUCTOR_CALLED \
    IS_OBJ_FREE_CALLED IS_PROP_UNINIT EG_FLAGS_IN_SHUTDOWN EG_FLAGS_OBJECT_STORE_NO_REUSE EG_FLAGS_IN_RESOURCE_SHUTDOWN \
    ZEND_CALL_HAS_EXTRA_NAMED_PARAMS ZEND_FETCH_CLASS_NO_AUTOLOAD ZEND_INTERNAL_CLASS BP_VAR_W _ZEND_IS_TENTATIVE_BIT \
    ZEND_ATTRIBUTE_PERSISTENT ZEND_ACC_EXPLICIT_ABSTRACT_CLASS ZEND_ACC_READONLY ZEND_ACC_ALLOW_DYNAMIC_PROPERTIES \
    ZEND_ACC_PROTECTED_SET ZEND_CALL_FRAME_SLOT ZEND_CALL_TOP_FUNCTION ZEND_INI_STAGE_RUNTIME ZEND_INI_STAGE_HTACCESS SUCCESS FAILURE E_NOTICE \
    PHP_STREAM_OPTION_READ_TIMEOUT PHP_STREAM_AS_FD_FOR_SELECT";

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

    let mut source = "#include <php.h>\n#include <php_network.h>\n#include <zend_generators.h>\n".to_owned();
    let engine = ["attributes", "closures", "fibers", "weakrefs"];
    source.extend(engine.map(|header| format!("#include <zend_{header}.h>\n")));
    source += "#ifndef ZEND_ACC_PROTECTED_SET\n#define ZEND_ACC_PROTECTED_SET 0\n#endif\n";
    source.extend(MACROS.split_whitespace().map(|name| format!("const long long VALUE_OF_{name} = {name};\n")));
    for (name, headers) in OPTIONAL_HEADERS {
        println!("cargo:rustc-check-cfg=cfg({name})");
        if has_header(headers[0]) {
            println!("cargo:rustc-cfg={name}");
            source.extend(headers.iter().map(|header| format!("#include <{header}>\n")));
        }
    }
    // `sys.rs` checks each of its prototypes against the generated one.
    println!("cargo:rerun-if-changed=src/zend/sys.rs");
    let declared = std::fs::read_to_string("src/zend/sys.rs")?;
    let functions: Vec<_> = declared.split("fn ").skip(1).filter_map(|rest| Some(rest.split_once('(')?.0)).collect();
    let bindings = bindgen::builder()
        .header_contents("bindings.h", &source)
        .clang_args(includes.split_whitespace())
        .clang_arg("-D_GNU_SOURCE")
        .allowlist_type("zend_generator|php_stream_filter|php_netstream_data_t|stream_shutdown_t")
        .allowlist_type("pdo_dbh_object_t|pdo_attribute_type|pdo_cursor_type|MYSQLND|mysqlnd_collected_stats")
        .allowlist_type("st_mysqlnd_plugin_methods_xetters|st_mysqlnd_allocator_methods")
        .allowlist_var("VALUE_OF_.*|PHP_STREAM_FREE_.*|CLIENT_COMPRESS|CLIENT_MULTI_STATEMENTS|module_registry")
        .allowlist_function(functions.iter().filter(|name| !name.contains('<')).copied().collect::<Vec<_>>().join("|"))
        .allowlist_function("php_file_le_p?stream|php_stream_xport_shutdown|_php_stream_set_option|_php_stream_free")
        .allowlist_function("php_stream_filter_append_ex|php_stream_bucket_(append|unlink)")
        .allowlist_function("zend_error|zend_argument_type_error")
        .prepend_enum_name(false)
        .layout_tests(false)
        .derive_debug(false)
        .generate()?;
    Ok(bindings.write_to_file(PathBuf::from(std::env::var("OUT_DIR")?).join("bindings.rs"))?)
}

fn main() {
    // The macros that embed these cannot tell cargo about new files.
    for folder in ["conformance", "migrations", "templates", "wit"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}

fn main() {
    // `sqlx::migrate!` embeds the files, and cannot tell cargo about new ones.
    println!("cargo::rerun-if-changed=migrations");
}

//! The frame around every page, and the pages for signing in and for errors.

use maud::{DOCTYPE, Markup, html};

use super::{Problem, parts::output};
use crate::service::change::Caller;

/// Puts `content` in the frame, with the menu. `path` has the name and address of each page above this one.
pub fn page(caller: &Caller, path: &[(&str, &str)], title: &str, content: Markup) -> Markup {
    let audit = caller.token.team.as_ref().map_or("/audit".into(), |team| format!("/teams/{team}/audit"));
    let menu = html! {
        nav aria-label="Main" {
            a href="/" { "Overview" }
            a href="/find" { "Find" }
            a href="/teams" { "Teams" }
            @if caller.is_admin() {
                a href="/tokens" { "Tokens" }
            }
            a href=(audit) { "Audit log" }
        }
        form data-api="DELETE /sign-in" data-then="/" {
            span.quiet { (caller.token.name) " (" (<&str>::from(caller.token.role)) ")" }
            button { "Sign out" }
            (output())
        }
    };
    let content = html! {
        @if !path.is_empty() {
            nav.path aria-label="Path" {
                @for (name, address) in path {
                    a href=(address) { (name) }
                }
            }
        }
        (content)
    };
    frame(title, menu, content)
}

pub fn sign_in() -> Markup {
    let content = html! {
        section.narrow {
            h1 { "Sign in" }
            form #sign-in data-api="POST /sign-in" data-then="" {
                label.wide {
                    "Token"
                    input name="token" type="password" data-in="bearer" autocomplete="off" required autofocus;
                }
                button.primary { "Sign in" }
                (output())
            }
            p.quiet {
                "A host makes the admin token at its first start, and says where it is. \
                 An admin makes others under Tokens, or with "
                code { "tickhost token create" }
                "."
            }
            noscript {
                p.bad { "The console needs JavaScript." }
            }
        }
    };
    frame("Sign in", html! {}, content)
}

pub fn error(Problem { title, detail, .. }: &Problem) -> Markup {
    let content = html! {
        section.narrow {
            h1 { (title) }
            p { (detail) }
            p {
                a href="/" { "Go to the overview" }
            }
        }
    };
    frame(title, html! {}, content)
}

fn frame(title: &str, menu: Markup, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Tickhost" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/console.css";
                script type="module" src="/console.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header {
                    a.brand href="/" {
                        img src="/icon.svg" alt="";
                        "Tickhost"
                    }
                    (menu)
                }
                main #main tabindex="-1" { (content) }
                p #status role="status" {}
            }
        }
    }
}

//! Where a plugin's requests may go.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
    sync::LazyLock,
};

use ipnet::IpNet;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use url::{Host, Url};

use crate::domain::{Invalid, invalid, require};

/// Addresses that are no server's, and those at which clouds hand out a machine's credentials.
static FORBIDDEN: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    blocks(
        "0.0.0.0/8 169.254.0.0/16 224.0.0.0/3 100.100.100.200/32 168.63.129.16/32 \
         ::/128 fe80::/10 ff00::/8 fd00:ec2::/32",
    )
});
/// What is left of the special-purpose blocks, and all of IPv6 outside 2000::/3.
static PRIVATE: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    blocks(
        "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.168.0.0/16 198.18.0.0/15
         198.51.100.0/24 203.0.113.0/24 ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16",
    )
});

fn blocks(list: &str) -> Vec<IpNet> {
    list.split_whitespace().map(|block| block.parse().expect("it is spelled above")).collect()
}

/// A scheme, host and port, in their one normal spelling.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr, utoipa::ToSchema)]
#[schema(example = "https://api.example.com")]
pub struct Origin(String);

/// The addresses that an origin's name may stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Network {
    Public,
    /// Private and loopback addresses too.
    Private,
}

/// The origins that a plugin both declares and is granted.
#[derive(Debug, Default)]
pub struct Destinations(pub BTreeMap<Origin, Network>);

/// Parses an HTTP or HTTPS URL. The error leaves the text out, because a URL may be a secret.
pub fn parse_url(text: &str) -> Result<Url, Invalid> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| invalid!("it is not a URL that starts with https:// or http://"))
}

impl Origin {
    pub fn of(url: &Url) -> Self {
        Self(url.origin().ascii_serialization())
    }
}

impl FromStr for Origin {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let url = parse_url(text).map_err(|error| error.within(format_args!("origin `{text}`")))?;
        let origin = Self::of(&url);
        require!(url.as_str() == format!("{origin}/"), "an origin is a scheme, host and port alone, such as {origin}");
        require!(!origin.0.contains('*'), "an origin cannot have a wildcard");
        Ok(origin)
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl Network {
    pub fn check(self, address: IpAddr) -> Result<(), Invalid> {
        let address = match address.to_canonical() {
            // A NAT64 gateway forwards to the IPv4 address in the last bits.
            IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
                Ipv4Addr::from_bits(v6.to_bits() as u32).into()
            }
            other => other,
        };
        let is_in = |blocks: &[IpNet]| blocks.iter().any(|block| block.contains(&address));
        require!(!is_in(&FORBIDDEN), "{address} is a link-local or reserved address, which no plugin may reach");
        require!(
            self == Self::Private || !is_in(&PRIVATE),
            "{address} is a private address, and the origin is not granted as private: \
             an admin approves it with `--private`"
        );
        Ok(())
    }

    /// Checks a URL whose host is an address. A name is checked when it is resolved.
    pub fn check_url(self, url: &Url) -> Result<(), Invalid> {
        match url.host() {
            Some(Host::Ipv4(address)) => self.check(address.into()),
            Some(Host::Ipv6(address)) => self.check(address.into()),
            _ => Ok(()),
        }
    }
}

impl Destinations {
    pub fn check(&self, url: &Url) -> Result<Network, Invalid> {
        let origin = Origin::of(url);
        let network = self.0.get(&origin).ok_or_else(|| invalid!("the plugin is not granted the origin {origin}"))?;
        network.check_url(url)?;
        Ok(*network)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_addresses_however_they_are_spelled() {
        for (hosts, allowed) in [
            ("93.184.215.14 172.32.0.1 [2606:4700::1] [::ffff:8.8.8.8] [64:ff9b::8.8.8.8]", [true, true]),
            ("127.0.0.1 127.1 2130706433 0x7f.1 10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1", [false, true]),
            ("[::1] [::ffff:10.0.0.1] [64:ff9b::10.0.0.1] [fd12::1] [2002:a00:1::]", [false, true]),
            (
                "169.254.169.254 [::ffff:169.254.169.254] [fd00:ec2::254] 0.0.0.0 [::] [fe80::1] 224.0.0.1",
                [false, false],
            ),
        ] {
            for host in hosts.split(' ') {
                let url = parse_url(&format!("http://{host}/")).unwrap();
                let outcomes = [Network::Public, Network::Private].map(|network| network.check_url(&url).is_ok());
                assert_eq!(outcomes, allowed, "{host}");
            }
        }
    }

    #[test]
    fn only_the_same_scheme_host_and_port_are_the_origin() {
        let granted = Destinations([("HTTPS://Example.com:443/".parse().unwrap(), Network::Public)].into());
        let allows = |url| granted.check(&parse_url(url).unwrap()).is_ok();
        assert!(allows("https://example.com/a?b"));
        for url in [
            "http://example.com",
            "https://example.com:8443",
            "https://example.com.test",
            "https://example.com@other.test",
        ] {
            assert!(!allows(url), "{url}");
        }
        for origin in [
            "example.com",
            "ftp://example.com",
            "https://example.com/v1",
            "https://me@example.com",
            "https://*.example.com",
        ] {
            assert!(origin.parse::<Origin>().is_err(), "{origin}");
        }
    }
}

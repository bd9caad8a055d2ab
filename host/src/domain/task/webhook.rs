//! What a webhook has besides JSON events: a form in their place, an id, a challenge, and headers for the handler.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, header};
use itertools::Itertools;
use serde_json::{Value, json, value::RawValue};

use super::event;
use crate::domain::{
    Invalid,
    access::provider::{DeliveryId, Provider},
    excerpt, invalid, require,
};

/// The member of an event that has the headers which its queue passes on.
pub const HEADERS: &str = "_headers";
const MAX_HEADER_BYTES: usize = 4096;
/// An event of the largest size, with every byte escaped.
const MAX_FORM_BYTES: usize = 3 * event::MAX_PAYLOAD_BYTES;
/// Events are stored in the clear, and every viewer can read them.
const CREDENTIALS: [HeaderName; 3] = [header::AUTHORIZATION, header::PROXY_AUTHORIZATION, header::COOKIE];

/// Whether a body is a form. Its type alone does not tell, because `curl` gives that type to any body.
pub fn is_form(headers: &HeaderMap, body: &[u8]) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"%+-._~*[]".contains(byte);
    let name_length = body.iter().take_while(is_in_name).count();
    kind.to_ascii_lowercase().starts_with("application/x-www-form-urlencoded")
        && name_length > 0
        && body.get(name_length) == Some(&b'=')
}

/// A form as a JSON object of texts. A name that repeats has an array of them.
pub fn form_to_json(body: &[u8]) -> Result<String, Invalid> {
    require!(body.len() <= MAX_FORM_BYTES, "a form may be {MAX_FORM_BYTES} bytes long, not {}", body.len());
    // The parser would put U+FFFD in the place of other bytes.
    let is_utf8 = percent_encoding::percent_decode(body).decode_utf8().is_ok();
    require!(is_utf8, "the form is not in UTF-8");
    let fields = url::form_urlencoded::parse(body.trim_ascii_end()).collect_vec();

    // GitHub and Slack send a whole JSON document in this one field.
    if let [(name, value)] = &fields[..]
        && name == "payload"
        && value.starts_with('{')
    {
        return Ok(value.to_string());
    }
    let to_json = |values: Vec<_>| if let [value] = &values[..] { json!(value) } else { json!(values) };
    let members = fields.into_iter().into_group_map().into_iter().map(|(name, values)| (name, to_json(values)));
    Ok(json!(members.collect::<BTreeMap<_, _>>()).to_string())
}

/// The id by which a provider's repeat of a request is known.
pub fn delivery_id(provider: Provider, headers: &HeaderMap, json: &[u8]) -> Option<String> {
    match provider.delivery_id(headers) {
        DeliveryId::Header(name) => header_as_key(headers, name),
        DeliveryId::Member(names) => names.iter().find_map(|name| text_member(json, name)),
    }
}

pub fn header_as_key(headers: &HeaderMap, name: &str) -> Option<String> {
    headers.get(name).map(|value| value.as_bytes().escape_ascii().to_string())
}

/// The text that Slack wants back before it sends events to a URL.
pub fn challenge(provider: Provider, json: &[u8]) -> Option<String> {
    if provider != Provider::Slack || text_member(json, "type")? != "url_verification" {
        return None;
    }
    text_member(json, "challenge")
}

fn text_member(json: &[u8], name: &str) -> Option<String> {
    let document: &RawValue = serde_json::from_slice(json).ok()?;
    serde_json::from_str(event::follow(document, &format!("/{name}"))?.get()).ok()
}

pub fn check_header_name(name: &str) -> Result<(), Invalid> {
    let parsed: HeaderName = name.parse().map_err(|_| invalid!("`{}` is not a header's name", excerpt(name, 80)))?;
    require!(!name.contains('*'), "`headers` takes whole names, and no pattern such as `{name}`");
    require!(!CREDENTIALS.contains(&parsed), "`{name}` is a credential, and events are stored in the clear");
    Ok(())
}

/// The JSON object of those of the named headers that a request has, with their names in lower case.
pub fn headers_to_json(headers: &HeaderMap, names: &[String]) -> Result<String, Invalid> {
    let mut object = serde_json::Map::new();
    for name in names.iter().filter(|name| headers.contains_key(*name)) {
        let lines = headers.get_all(name).iter().map(|line| str::from_utf8(line.as_bytes()));
        let lines: Vec<_> = lines.try_collect().map_err(|_| invalid!("the header `{name}` is not in UTF-8"))?;
        object.insert(name.to_ascii_lowercase(), lines.join(", ").into());
    }
    let json = Value::Object(object).to_string();
    require!(json.len() <= MAX_HEADER_BYTES, "the headers that a queue passes on may be {MAX_HEADER_BYTES} bytes long");
    Ok(json)
}

/// An event with the JSON of its request's headers as its last member. What is no object is left to be refused.
pub fn with_headers(event: &RawValue, headers: &str) -> Result<Box<RawValue>, Invalid> {
    let Some(members) = event.get().strip_suffix('}') else { return Ok(event.to_owned()) };
    // A handler trusts the member to be the request's.
    require!(event::follow(event, &format!("/{HEADERS}")).is_none(), "the member `{HEADERS}` is the queue's own");
    let comma = if event::parts(event).next().is_some() { "," } else { "" };
    RawValue::from_string(format!("{members}{comma}\"{HEADERS}\":{headers}}}")).map_err(|error| invalid!("{error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_becomes_json() {
        for (form, json) in [
            ("b=1+%2B+1&a=%C3%A9&c=\r\n", r#"{"a":"é","b":"1 + 1","c":""}"#),
            ("tag%5B%5D=x&tag[]=y", r#"{"tag[]":["x","y"]}"#),
            ("payload=%7B%22n%22%3A1.10%7D", r#"{"n":1.10}"#),
            ("payload=text", r#"{"payload":"text"}"#),
        ] {
            assert_eq!(form_to_json(form.as_bytes()).unwrap(), json);
        }
        assert_eq!(form_to_json(b"a=%E9"), Err(invalid!("the form is not in UTF-8")));
    }

    #[test]
    fn json_and_csv_are_no_forms_whatever_their_type() {
        let kind = "Application/x-www-form-urlencoded; charset=utf-8".parse().unwrap();
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, kind)]);
        for body in [r#"{"a":"b=c"}"#, r#"[{"a":"="}]"#, "[]", "sku,url\n1,/?a=b", "=a", ""] {
            assert!(!is_form(&headers, body.as_bytes()), "{body}");
        }
        assert!(is_form(&headers, b"a[0]=b"));
        assert!(!is_form(&HeaderMap::new(), b"a=b"));
    }

    #[test]
    fn headers_join_an_event_and_leave_its_text_alone() {
        let add = |json| with_headers(serde_json::from_str(json).unwrap(), "{}").map(|event| event.get().to_owned());
        assert_eq!(add(r#"{"n": 1.10}"#).unwrap(), r#"{"n": 1.10,"_headers":{}}"#);
        assert_eq!(add("{ }").unwrap(), r#"{ "_headers":{}}"#);
        assert!(add(r#"{"\u005fheaders": 1}"#).is_err());
    }
}

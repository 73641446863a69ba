//! Encrypting the credentials in a URL, under a key that is kept outside the store.
//!
//! A sealed text is the base64 of a nonce, the ChaCha20-Poly1305 ciphertext and its tag. The nonce is a keyed hash
//! of the text, so one URL always has one sealed form, and locations can still be compared and cached.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, str};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jetmill_config::URL_KEY;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};

use crate::services::access::Variables;

pub struct UrlKey {
    cipher: LessSafeKey,
    nonces: [u8; 32],
}

impl UrlKey {
    pub fn load_or_create(variables: &Variables) -> Result<Self, String> {
        text_or_create(variables).map(|key| Self::new(&key))
    }

    fn new(text: &str) -> Self {
        let derive = |purpose| blake3::derive_key(purpose, text.trim().as_bytes());
        let cipher = UnboundKey::new(&CHACHA20_POLY1305, &derive("jetmill URL credentials 1: cipher"));
        let cipher = LessSafeKey::new(cipher.expect("the key has the cipher's length"));
        Self { cipher, nonces: derive("jetmill URL credentials 1: nonces") }
    }

    /// The result opens only for the same `origin`, so nobody can have the credentials sent to another host.
    pub fn seal(&self, secret: &str, origin: &str) -> String {
        let hash = blake3::keyed_hash(&self.nonces, format!("{origin} {secret}").as_bytes());
        let (nonce, mut bytes) =
            (*hash.as_bytes().first_chunk().expect("a hash is longer"), Vec::from(secret));
        self.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(origin), &mut bytes)
            .expect("a URL is short enough");
        BASE64.encode([&nonce[..], &bytes].concat())
    }

    pub fn open(variables: &Variables, sealed: &str, origin: &str) -> Result<String, String> {
        let open = |key: Self| {
            let mut bytes = BASE64.decode(sealed).ok()?;
            let (nonce, bytes) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            let secret =
                key.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(origin), bytes);
            str::from_utf8(secret.ok()?).ok().map(str::to_owned)
        };
        text(variables).and_then(|key| open(Self::new(&key))).ok_or(format!(
            "this process lacks the key that the URL's credentials were encrypted with: give the client and every \
             worker the same {URL_KEY}"
        ))
    }
}

/// This process's key, to hand to workers that have no other way to learn it.
pub fn url_key() -> Result<String, String> {
    text_or_create(&Variables::of_process()).map(|key| key.trim().to_owned())
}

/// The key in the settings, or else this user's own.
fn text(variables: &Variables) -> Option<String> {
    let in_file = || fs::read_to_string(own_file(variables)?).ok();
    variables.get(URL_KEY).map(str::to_owned).or_else(in_file)
}

/// The user's own key is made when it is first needed.
fn text_or_create(variables: &Variables) -> Result<String, String> {
    if let Some(key) = text(variables) {
        return Ok(key);
    }
    let refusal =
        |cause: String| format!("its credentials need a key to encrypt them: set {URL_KEY} ({cause})");
    let file = own_file(variables).ok_or_else(|| refusal("there is no home directory".into()))?;
    let key = create(&file).and_then(|()| fs::read_to_string(&file));
    key.map_err(|error| refusal(format!("{}: {error}", file.display())))
}

/// Not in the state directory, which is the default store.
fn own_file(variables: &Variables) -> Option<PathBuf> {
    Some(variables.path("XDG_CONFIG_HOME", ".config")?.join("jetmill/url-key"))
}

/// Only its owner can read it. Of two processes that make it at once, one wins.
fn create(file: &Path) -> io::Result<()> {
    let (directory, mut key) = (file.parent().unwrap_or(file), [0; 32]);
    SystemRandom::new().fill(&mut key).map_err(|_| io::Error::other("there is no source of randomness"))?;
    fs::create_dir_all(directory)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(draft, "{}", BASE64.encode(key))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

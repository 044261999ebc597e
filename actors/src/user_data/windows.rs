//! Windows: the user's PowerShell, and then the image's own script.

use super::{Bootstrap, UserDataError};

const OPEN: &str = "<powershell>";
const CLOSE: &str = "</powershell>";
/// PowerShell ends a string at any of these.
const QUOTES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];

fn quoted(text: &str) -> String {
    let doubled = text.chars().flat_map(|c| std::iter::repeat_n(c, if QUOTES.contains(&c) { 2 } else { 1 }));
    format!("'{}'", String::from_iter(doubled))
}

pub fn render(bootstrap: &Bootstrap<'_>) -> Result<String, UserDataError> {
    let own = bootstrap.own_text();
    let own = own.trim().strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(CLOSE)).unwrap_or(own);
    let parameters = [
        ("EKSClusterName", Some(bootstrap.cluster_name.to_owned())),
        ("APIServerEndpoint", Some(bootstrap.cluster.endpoint.clone())),
        ("Base64ClusterCA", Some(bootstrap.cluster.certificate_authority.clone())),
        ("KubeletExtraArgs", Some(bootstrap.all_flags()?)),
        ("DNSClusterIP", bootstrap.dns()),
    ];
    let parameters: String =
        parameters.into_iter().filter_map(|(name, value)| Some(format!(" -{name} {}", quoted(&value?)))).collect();
    let script = format!("{own}\n& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\"{parameters}");
    if script.to_lowercase().contains(CLOSE) {
        return Err(UserDataError::Malformed(format!("{CLOSE} would end the script before the node joins")));
    }
    Ok(format!("{OPEN}\n{script}\n{CLOSE}"))
}

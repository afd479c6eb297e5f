//! Derives a valid rule name, kind and plural from any folder's name.

use wasmcontroller_core::k8s::kind::regular_plural;

/// Leaves room in a 63-character label for a plural's ending, and for `List` after the kind.
const MAX_LENGTH: usize = 50;

pub struct Names {
    pub rule: String,
    pub kind: String,
    plural: String,
}

impl Names {
    pub fn from_folder(folder: &str) -> Self {
        let mut rule = kebab_case(folder);
        if !rule.starts_with(|first: char| first.is_ascii_lowercase()) {
            rule.insert_str(0, "app-");
        }
        rule.truncate(MAX_LENGTH);
        let rule = rule.trim_end_matches('-').to_owned();

        let mut kind: String = rule.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
        // kubectl treats an object whose kind ends in `List` as a list of objects.
        if kind.ends_with("List") {
            kind += "Item";
        }
        Self { plural: regular_plural(&kind.to_lowercase()), rule, kind }
    }

    /// Replaces a template's placeholders. Each pattern includes a quote or a space, which no name contains, so a name
    /// that has been filled in is not mistaken for another placeholder.
    pub fn fill_template(&self, template: &str, module: &str) -> String {
        // The template's child is a Deployment. If the parent's kind has that name too, the test case must give each
        // kind's API group.
        let (child_group, parent_group) = if self.kind == "Deployment" { (".apps", ".example.com") } else { ("", "") };
        template
            .replace(" Deployment/", &format!(" Deployment{child_group}/"))
            .replace(" Placeholder/", &format!(" {}{parent_group}/", self.kind))
            .replace("\"placeholders\"", &format!("{:?}", self.plural))
            .replace(" placeholders.", &format!(" {}.", self.plural))
            .replace("\"placeholder-name\"", &format!("{:?}", self.rule))
            .replace("\"Placeholder\"", &format!("{:?}", self.kind))
            .replace(" placeholder-module", &format!(" {module}"))
    }
}

/// Keeps the ASCII letters and digits, in lower case, with a hyphen between words. A word starts after punctuation or a
/// space, and at a capital that follows a small letter.
fn kebab_case(text: &str) -> String {
    let mut result = String::new();
    let mut previous = ' ';
    for character in text.chars() {
        if character.is_ascii_alphanumeric() {
            let starts_word = !previous.is_alphanumeric() || (previous.is_lowercase() && character.is_uppercase());
            if starts_word && !result.is_empty() {
                result.push('-');
            }
            result.push(character.to_ascii_lowercase());
        }
        previous = character;
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_gives_valid_names() {
        let long = format!("{}-tail", "a".repeat(49));
        for (folder, expected) in [
            ("website", ["website", "Website", "websites"]),
            ("My dns_policy!", ["my-dns-policy", "MyDnsPolicy", "mydnspolicies"]),
            ("ApiGateway", ["api-gateway", "ApiGateway", "apigateways"]),
            ("3d-ingress", ["app-3d-ingress", "App3dIngress", "app3dingresses"]),
            ("allow-list", ["allow-list", "AllowListItem", "allowlistitems"]),
            ("控制器", ["app", "App", "apps"]),
            ("", ["app", "App", "apps"]),
            (&long, [&long[..49], &format!("A{}", &long[1..49]), &format!("{}s", &long[..49])]),
        ] {
            let names = Names::from_folder(folder);
            assert_eq!([names.rule, names.kind, names.plural], expected, "{folder}");
        }
    }
}

//! Names that Kubernetes accepts, from any folder's name.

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
        let mut rule = String::new();
        let mut previous = ' ';
        for character in folder.chars() {
            if character.is_ascii_alphanumeric() {
                let starts_word = !previous.is_alphanumeric() || (previous.is_lowercase() && character.is_uppercase());
                if starts_word && !rule.is_empty() {
                    rule.push('-');
                }
                rule.push(character.to_ascii_lowercase());
            }
            previous = character;
        }
        if !rule.starts_with(|first: char| first.is_ascii_lowercase()) {
            rule.insert_str(0, "app-");
        }
        rule.truncate(MAX_LENGTH);
        let rule = rule.trim_end_matches('-').to_owned();

        let kind: String = rule.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
        // kubectl would read a `List` as a list of objects.
        let kind = if kind.ends_with("List") { kind + "Item" } else { kind };
        Self { plural: regular_plural(&kind.to_lowercase()), rule, kind }
    }

    /// Replaces a template's placeholders. Each is matched with its surroundings, which no name can contain.
    pub fn fill(&self, template: &str, module: &str) -> String {
        // A case must then say which of two kinds it means.
        let (child, parent) = if self.kind == "Deployment" { (".apps", ".example.com") } else { ("", "") };
        template
            .replace(" Deployment/", &format!(" Deployment{child}/"))
            .replace(" Placeholder/", &format!(" {}{parent}/", self.kind))
            .replace("\"placeholders\"", &format!("{:?}", self.plural))
            .replace(" placeholders.", &format!(" {}.", self.plural))
            .replace("\"placeholder-name\"", &format!("{:?}", self.rule))
            .replace("\"Placeholder\"", &format!("{:?}", self.kind))
            .replace(" placeholder-module", &format!(" {module}"))
    }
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

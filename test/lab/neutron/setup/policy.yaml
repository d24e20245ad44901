# Port bindings are for Nova alone, which the lab plays without credentials.
"service_api": "@"

"""Types and protocols of the plugin API. They import no other layer and no heavy library."""

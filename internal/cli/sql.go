package cli

import _ "github.com/lidgate/lidgate/internal/inspect/sql/quickstart" // for start-up time

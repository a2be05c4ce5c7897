# The policy when there is no file: work in this folder, with no network.
extends: [toolchains]
filesystem:
  read_write: [.]
  # Not .env.example and its like, which hold no secret and are kept in git.
  denied: ["**/.env", "**/.env.{local,*.local,dev,development,test,testing,ci,qa,uat,stage,staging,preview,prod,production,live}",
    "**/.env.{secret,secrets,keys,backup,old,orig,save}",
    "**/{.env~,.env.sw?,.env.bak,.env.local~,.env.local.sw?}"] # editors' copies
execution:
  allowed_commands: ["*"]

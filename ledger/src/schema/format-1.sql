-- A state in the first format, as the binary wrote it. It never changes: every later release must open it.
BEGIN TRANSACTION;
CREATE TABLE approval_audit (
    id BIGINT PRIMARY KEY,
    hash BYTEA NOT NULL,
    made_at BIGINT NOT NULL,
    request TEXT,
    operation TEXT,
    body TEXT NOT NULL
);
INSERT INTO "approval_audit" VALUES(1,X'F9F5D2AE42125516E3CD252CC37AE50C15AC4CD6E357D77D5EA0C842DBA808E0',1798887492407029,'bb0sjs9pvmgt2gsr',NULL,'{"at":"2027-01-02T10:58:12.407029Z","kind":"requested","request":"bb0sjs9pvmgt2gsr","proposal":"7f5b850a1994c837ca0f2d284dd5b1af73ebf14427f1f4f7edab5ecccc16624c","agent":"bot","server":"desk","tool":"refund","people":[],"rule":{"name":"destructive tools","version":"4f6cc681bbf9feb8039ddb8541154a72ec389ede6d8912146cc6de1710febabd"},"allowed_by":null,"operation":null,"outcome":null,"note":null}');
INSERT INTO "approval_audit" VALUES(2,X'2C283745BA1F1A7C31C9DC1E10CE2DC4AF74773B04A01FCDEFE9F40006519709',1798887492759098,'bb0sjs9pvmgt2gsr',NULL,'{"at":"2027-01-02T10:58:12.759098Z","kind":"approved","request":"bb0sjs9pvmgt2gsr","proposal":"7f5b850a1994c837ca0f2d284dd5b1af73ebf14427f1f4f7edab5ecccc16624c","agent":"bot","server":"desk","tool":"refund","people":[{"by":"root","via":"terminal of root","reason":null,"at":"2027-01-02T10:58:12.759098Z"}],"rule":{"name":"destructive tools","version":"4f6cc681bbf9feb8039ddb8541154a72ec389ede6d8912146cc6de1710febabd"},"allowed_by":null,"operation":null,"outcome":null,"note":null}');
INSERT INTO "approval_audit" VALUES(3,X'1C3AC1D55BA0E812CAA6301020E178C97720B91236DD23AC28C95DC44CB697E6',1798887492937645,'bb0sjs9pvmgt2gsr','bb0skangx15fjmxj','{"at":"2027-01-02T10:58:12.937645Z","kind":"executed","request":"bb0sjs9pvmgt2gsr","proposal":"7f5b850a1994c837ca0f2d284dd5b1af73ebf14427f1f4f7edab5ecccc16624c","agent":"bot","server":"desk","tool":"refund","people":[{"by":"root","via":"terminal of root","reason":null,"at":"2027-01-02T10:58:12.759098Z"}],"rule":{"name":"destructive tools","version":"4f6cc681bbf9feb8039ddb8541154a72ec389ede6d8912146cc6de1710febabd"},"allowed_by":{"name":"destructive tools","version":"4f6cc681bbf9feb8039ddb8541154a72ec389ede6d8912146cc6de1710febabd"},"operation":"bb0skangx15fjmxj","outcome":null,"note":null}');
INSERT INTO "approval_audit" VALUES(4,X'2FF155D8743A6D9605CFB5806405E5998D32ECB9AA0B26DD708A003AEF18089A',1798887492951117,'bb0sjs9pvmgt2gsr','bb0skangx15fjmxj','{"at":"2027-01-02T10:58:12.951117Z","kind":"settled","request":"bb0sjs9pvmgt2gsr","proposal":"7f5b850a1994c837ca0f2d284dd5b1af73ebf14427f1f4f7edab5ecccc16624c","agent":"bot","server":"desk","tool":"refund","people":[{"by":"root","via":"terminal of root","reason":null,"at":"2027-01-02T10:58:12.759098Z"}],"rule":{"name":"destructive tools","version":"4f6cc681bbf9feb8039ddb8541154a72ec389ede6d8912146cc6de1710febabd"},"allowed_by":{"name":"destructive tools","version":"4f6cc681bbf9feb8039ddb8541154a72ec389ede6d8912146cc6de1710febabd"},"operation":"bb0skangx15fjmxj","outcome":{"status":"unverified","effect":"applied","code":null},"note":null}');
INSERT INTO "approval_audit" VALUES(5,X'B473ACD43B5AC292BFE87ECE66C4A2D6A08D8C591179F0088F79537D09C26539',1798887493135004,'bb0skg4r7pr5ckq7',NULL,'{"at":"2027-01-02T10:58:13.135004Z","kind":"requested","request":"bb0skg4r7pr5ckq7","proposal":"08e252f607c0c2c099197db187cd992cc2e5b1bdeb05c4aa23c6454adc43c9bc","agent":"bot","server":"desk","tool":"refund","people":[],"rule":{"name":"destructive tools","version":"4f6cc681bbf9feb8039ddb8541154a72ec389ede6d8912146cc6de1710febabd"},"allowed_by":null,"operation":null,"outcome":null,"note":null}');
CREATE TABLE approvals (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    subject BYTEA NOT NULL,
    agent TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    state TEXT NOT NULL,
    made_at BIGINT NOT NULL,
    due_at BIGINT,
    idle_from BIGINT,
    needs_notice BIGINT NOT NULL,
    awaits_review BIGINT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "approvals" VALUES(1,'bb0sjs9pvmgt2gsr',X'40BC096C153F9D70FE2BC80436E0095ED09299C885D435A95A19E73C922D5AA0','bot','desk','refund','used',1798887492407029,NULL,1798887492937645,0,0,'{"id":"bb0sjs9pvmgt2gsr","state":"used","made_at":"2027-01-02T10:58:12.407029Z","due_at":null,"proposal":{"asked":{"agent":"bot","user":null,"server":"desk","tool":"refund","definition":{"annotations":{"destructiveHint":true,"readOnlyHint":false},"inputSchema":{"type":"object"},"name":"refund"},"arguments":{"order":1},"state":null},"subject":"40bc096c153f9d70fe2bc80436e0095ed09299c885d435a95a19e73c922d5aa0","bound":null,"fields":{},"rule":{"name":"destructive tools","version":"4f6cc681bbf9feb8039ddb8541154a72ec389ede6d8912146cc6de1710febabd"},"validity":{"uses":1,"life":{"secs":3600,"nanos":0}},"route":{"panel":{"reviewers":[],"groups":[]},"escalate":[],"quorum":1,"bar_user":false,"deadline":{"secs":86400,"nanos":0},"on_deadline":"expire","break_glass":null},"confirm":"no","notify":[],"max_pending":50},"changes":null,"escalations":0,"confirmation":null,"approvals":[{"by":"root","via":"terminal of root","reason":null,"at":"2027-01-02T10:58:12.759098Z"}],"denial":null,"grant":{"at":"2027-01-02T10:58:12.759098Z","validity":{"uses":1,"life":{"secs":3600,"nanos":0}},"uses":1},"emergency":null,"rollback":null,"repeats":0,"denial_told":false,"notified":0}');
INSERT INTO "approvals" VALUES(2,'bb0skg4r7pr5ckq7',X'93D2FEE4382959DB3BBDD7126FC7425E6D46C6D6FC5498F7A984023C61DF76AC','bot','desk','refund','pending',1798887493135004,1798973893135004,NULL,1,0,'{"id":"bb0skg4r7pr5ckq7","state":"pending","made_at":"2027-01-02T10:58:13.135004Z","due_at":"2027-01-03T10:58:13.135004Z","proposal":{"asked":{"agent":"bot","user":null,"server":"desk","tool":"refund","definition":{"annotations":{"destructiveHint":true,"readOnlyHint":false},"inputSchema":{"type":"object"},"name":"refund"},"arguments":{"order":2},"state":null},"subject":"93d2fee4382959db3bbdd7126fc7425e6d46c6d6fc5498f7a984023c61df76ac","bound":null,"fields":{},"rule":{"name":"destructive tools","version":"4f6cc681bbf9feb8039ddb8541154a72ec389ede6d8912146cc6de1710febabd"},"validity":{"uses":1,"life":{"secs":3600,"nanos":0}},"route":{"panel":{"reviewers":[],"groups":[]},"escalate":[],"quorum":1,"bar_user":false,"deadline":{"secs":86400,"nanos":0},"on_deadline":"expire","break_glass":null},"confirm":"no","notify":[],"max_pending":50},"changes":{"since":"bb0sjs9pvmgt2gsr","arguments":[{"at":"/order","before":"1","after":"2"}],"definition":[],"state":[],"rule":[]},"escalations":0,"confirmation":null,"approvals":[],"denial":null,"grant":null,"emergency":null,"rollback":null,"repeats":0,"denial_told":false,"notified":0}');
CREATE TABLE credential_locks (name TEXT PRIMARY KEY, owner TEXT NOT NULL, ticket TEXT NOT NULL);
CREATE TABLE credentials (name TEXT PRIMARY KEY, sealed BYTEA NOT NULL);
CREATE TABLE destructive_tools (
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    destructive_as TEXT NOT NULL,
    harmless_as TEXT,
    PRIMARY KEY (server, tool)
);
INSERT INTO "destructive_tools" VALUES('desk','refund','{"name": "refund", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": false, "destructiveHint": true}}',NULL);
CREATE TABLE event_batches (
        seq BIGINT PRIMARY KEY,
        events BIGINT NOT NULL,
        first_at BIGINT NOT NULL,
        last_at BIGINT NOT NULL,
        tags TEXT NOT NULL,
        body TEXT NOT NULL
    );
INSERT INTO "event_batches" VALUES(0,9,1798887491205250,1798887493145867,'0f0a6f49a6 298b69bd68 3fef16861c 64ebfc565c e5cc45f8b8','{"base":1798887491205250,"origins":[{"agent":"bot","server":"desk","tool":"lookup","class":"read"},{"agent":"bot","server":"desk","tool":"order","class":"write"},{"agent":"bot","server":"desk","tool":"order","class":"idempotent"},{"agent":"bot","server":"desk","tool":"refund","class":"write"}],"outcomes":[{"stage":"ended","attempt":1,"status":"unverified","layer":null,"code":null,"effect":"none","delivery":"answered","layers":{"transport":"passed","protocol":"passed","authorization":"passed","execution":"passed","outcome":"unobserved"}},{"stage":"ended","attempt":1,"status":"unverified","layer":null,"code":null,"effect":"applied","delivery":"answered","layers":{"transport":"passed","protocol":"passed","authorization":"passed","execution":"passed","outcome":"unobserved"}},{"stage":"ended","attempt":1,"status":"uncertain","layer":"transport","code":"connection_lost","effect":"unknown","delivery":"unknown","layers":{"transport":"failed","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"unobserved"},"cause":"the server `python3` ended (exit status: 0)"},{"stage":"resolved","attempt":0,"status":"verified","layer":null,"code":null,"effect":"applied","delivery":"unknown","layers":{"transport":"unobserved","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"passed"},"verifier":"human","confidence":"high"},{"stage":"ended","attempt":1,"status":"failed","layer":"execution","code":"tool_error","effect":"none","delivery":"answered","layers":{"transport":"passed","protocol":"passed","authorization":"passed","execution":"failed","outcome":"unobserved"},"cause":"the tool reported an error"},{"stage":"ended","attempt":0,"status":"waiting","layer":null,"code":"approval_pending","effect":"none","delivery":"not_sent","layers":{"transport":"unobserved","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"unobserved"},"cause":"it was not sent, because a person must approve it first (`surecall approvals show bb0sjs9pvmgt2gsr`)"},{"stage":"ended","attempt":0,"status":"waiting","layer":null,"code":"approval_pending","effect":"none","delivery":"not_sent","layers":{"transport":"unobserved","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"unobserved"},"cause":"it was not sent, because a person must approve it first (`surecall approvals show bb0skg4r7pr5ckq7`)"}],"rows":[[0,0,0,597,643],[208304,1,1,945,12756],[419243,1,2,10678,14697],[609919,2,3,0,0],[745488,1,2,8221,12081],[1024273,0,4,341,408],[1204355,3,5,0,3864],[1746713,3,1,502,16605],[1940617,3,6,0,11972]],"ids":[[1,"bb0sht20crrdzjkq",null,null],[2,"bb0sj09se8h4ht5d",null,null],[3,"bb0sj09se8h4ht5d",null,"2027-01-02T10:58:11.815169Z"],[4,"bb0sjb57zv0q80kr",null,null],[6,null,"bb0sjs9pvmgt2gsr",null],[7,"bb0skangx15fjmxj","bb0sjs9pvmgt2gsr",null],[8,null,"bb0skg4r7pr5ckq7",null]]}');
CREATE TABLE event_horizon (id BIGINT PRIMARY KEY, kept_from BIGINT NOT NULL);
INSERT INTO "event_horizon" VALUES(0,1796295493148950);
CREATE TABLE event_rollups (
        span BIGINT NOT NULL,
        start_at BIGINT NOT NULL,
        dropped BIGINT NOT NULL,
        total TEXT NOT NULL,
        tools TEXT NOT NULL,
        PRIMARY KEY (span, start_at)
    );
INSERT INTO "event_rollups" VALUES(60000000,1798887480000000,0,'{"verified":0,"unverified":3,"failed":1,"uncertain":2,"envelope":4,"waiting":2,"repeats":0,"retries":0,"settled_later":1,"failures":{"transport":2,"execution":1},"latency":{"89":1,"100":1,"167":1,"168":1,"172":1,"176":1}}','{"desk":{"lookup":{"verified":0,"unverified":1,"failed":1,"uncertain":0,"envelope":2,"waiting":0,"repeats":0,"retries":0,"settled_later":0,"failures":{"execution":1},"latency":{"89":1,"100":1}},"order":{"verified":0,"unverified":1,"failed":0,"uncertain":2,"envelope":1,"waiting":0,"repeats":0,"retries":0,"settled_later":1,"failures":{"transport":2},"latency":{"167":1,"168":1,"172":1}},"refund":{"verified":0,"unverified":1,"failed":0,"uncertain":0,"envelope":1,"waiting":2,"repeats":0,"retries":0,"settled_later":0,"failures":{},"latency":{"176":1}}}}');
INSERT INTO "event_rollups" VALUES(3600000000,1798884000000000,0,'{"verified":0,"unverified":3,"failed":1,"uncertain":2,"envelope":4,"waiting":2,"repeats":0,"retries":0,"settled_later":1,"failures":{"transport":2,"execution":1},"latency":{"89":1,"100":1,"167":1,"168":1,"172":1,"176":1}}','{"desk":{"lookup":{"verified":0,"unverified":1,"failed":1,"uncertain":0,"envelope":2,"waiting":0,"repeats":0,"retries":0,"settled_later":0,"failures":{"execution":1},"latency":{"89":1,"100":1}},"order":{"verified":0,"unverified":1,"failed":0,"uncertain":2,"envelope":1,"waiting":0,"repeats":0,"retries":0,"settled_later":1,"failures":{"transport":2},"latency":{"167":1,"168":1,"172":1}},"refund":{"verified":0,"unverified":1,"failed":0,"uncertain":0,"envelope":1,"waiting":2,"repeats":0,"retries":0,"settled_later":0,"failures":{},"latency":{"176":1}}}}');
INSERT INTO "event_rollups" VALUES(86400000000,1798848000000000,0,'{"verified":0,"unverified":3,"failed":1,"uncertain":2,"envelope":4,"waiting":2,"repeats":0,"retries":0,"settled_later":1,"failures":{"transport":2,"execution":1},"latency":{"89":1,"100":1,"167":1,"168":1,"172":1,"176":1}}','{"desk":{"lookup":{"verified":0,"unverified":1,"failed":1,"uncertain":0,"envelope":2,"waiting":0,"repeats":0,"retries":0,"settled_later":0,"failures":{"execution":1},"latency":{"89":1,"100":1}},"order":{"verified":0,"unverified":1,"failed":0,"uncertain":2,"envelope":1,"waiting":0,"repeats":0,"retries":0,"settled_later":1,"failures":{"transport":2},"latency":{"167":1,"168":1,"172":1}},"refund":{"verified":0,"unverified":1,"failed":0,"uncertain":0,"envelope":1,"waiting":2,"repeats":0,"retries":0,"settled_later":0,"failures":{},"latency":{"176":1}}}}');
CREATE TABLE incidents (
        id TEXT PRIMARY KEY,
        server TEXT NOT NULL,
        opened_at BIGINT NOT NULL,
        touched_at BIGINT NOT NULL,
        live_until BIGINT NOT NULL,
        due_at BIGINT,
        body TEXT NOT NULL
    );
INSERT INTO "incidents" VALUES('inc-98382007b0','desk',1798887491624493,1798887491815169,1798887791815169,1798887491624493,'{"id":"inc-98382007b0","state":"cleared","server":"desk","layer":"transport","code":"connection_lost","tool":null,"authority":"operator","calls":1,"stopped":1,"retries":0,"agents":["bot"],"tools":["order"],"operations":[],"opened_at":"2027-01-02T10:58:11.624493Z","evidence_time":"2027-01-02T10:58:11.624493Z","changed_at":"2027-01-02T10:58:11.815169Z","confidence":"low","verification":"human","layers":{"transport":"failed","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"unobserved"},"detail":"the server `python3` ended (exit status: 0)","http_status":null,"required_scope":null,"closed":null,"deadlines":{},"relapses":0,"settled":1,"told":null}');
INSERT INTO "incidents" VALUES('inc-98eca27c6d','desk',1798887491950738,1798887492229523,9223372036854775807,1798887491950738,'{"id":"inc-98eca27c6d","state":"recovering","server":"desk","layer":"transport","code":"connection_lost","tool":null,"authority":"operator","calls":1,"stopped":1,"retries":0,"agents":["bot"],"tools":["order"],"operations":["bb0sjb57zv0q80kr"],"opened_at":"2027-01-02T10:58:11.950738Z","evidence_time":"2027-01-02T10:58:11.950738Z","changed_at":"2027-01-02T10:58:12.229523Z","confidence":"low","verification":"unobserved","layers":{"transport":"failed","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"unobserved"},"detail":"the server `python3` ended (exit status: 0)","http_status":null,"required_scope":null,"closed":null,"deadlines":{},"relapses":1,"settled":0,"told":null}');
INSERT INTO "incidents" VALUES('inc-c8bf7c380a','desk',1798887492229523,1798887492229523,9223372036854775807,1798887492229523,'{"id":"inc-c8bf7c380a","state":"open","server":"desk","layer":"execution","code":"tool_error","tool":"lookup","authority":"tool_owner","calls":1,"stopped":1,"retries":0,"agents":["bot"],"tools":["lookup"],"operations":[],"opened_at":"2027-01-02T10:58:12.229523Z","evidence_time":"2027-01-02T10:58:12.229523Z","changed_at":"2027-01-02T10:58:12.229523Z","confidence":"high","verification":"unobserved","layers":{"transport":"passed","protocol":"passed","authorization":"passed","execution":"failed","outcome":"unobserved"},"detail":"the tool reported an error","http_status":null,"required_scope":null,"closed":null,"deadlines":{},"relapses":0,"settled":0,"told":null}');
INSERT INTO "incidents" VALUES('inc-5e5a6b58cc','desk',1798887492409605,1798887492759098,1798887792759098,NULL,'{"id":"inc-5e5a6b58cc","state":"cleared","server":"desk","layer":null,"code":"approval_pending","tool":"refund","authority":"reviewer","calls":1,"stopped":1,"retries":0,"agents":["bot"],"tools":["refund"],"operations":[],"opened_at":"2027-01-02T10:58:12.409605Z","evidence_time":"2027-01-02T10:58:12.409605Z","changed_at":"2027-01-02T10:58:12.759098Z","confidence":"high","verification":"unobserved","layers":{"transport":"unobserved","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"unobserved"},"detail":"it was not sent, because a person must approve it first (`surecall approvals show bb0sjs9pvmgt2gsr`)","http_status":null,"required_scope":null,"closed":null,"deadlines":{},"relapses":0,"settled":0,"told":null}');
INSERT INTO "incidents" VALUES('inc-79ba75d549','desk',1798887493145867,1798887493145867,9223372036854775807,1798888393145867,'{"id":"inc-79ba75d549","state":"waiting","server":"desk","layer":null,"code":"approval_pending","tool":"refund","authority":"reviewer","calls":1,"stopped":1,"retries":0,"agents":["bot"],"tools":["refund"],"operations":[],"opened_at":"2027-01-02T10:58:13.145867Z","evidence_time":"2027-01-02T10:58:13.145867Z","changed_at":"2027-01-02T10:58:13.145867Z","confidence":"high","verification":"unobserved","layers":{"transport":"unobserved","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"unobserved"},"detail":"it was not sent, because a person must approve it first (`surecall approvals show bb0skg4r7pr5ckq7`)","http_status":null,"required_scope":null,"closed":null,"deadlines":{"bb0skg4r7pr5ckq7":"2027-01-02T11:13:13.145867Z"},"relapses":1,"settled":0,"told":null}');
CREATE TABLE leases (owner TEXT PRIMARY KEY, renewed_at BIGINT NOT NULL);
CREATE TABLE notices (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        receiver TEXT NOT NULL,
        subject TEXT NOT NULL,
        made_at BIGINT NOT NULL,
        due_at BIGINT,
        tries BIGINT NOT NULL,
        body TEXT NOT NULL,
        UNIQUE (id, receiver)
    );
CREATE TABLE operations (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    identity BYTEA NOT NULL,
    is_open BIGINT NOT NULL,
    idle_from BIGINT,
    heard BIGINT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "operations" VALUES(1,'bb0sht20crrdzjkq',X'53DF3520A2BB6208D2265E20B0EADFB571B8CCDECE3A29657BDBDAE91D703E62',0,1798891091412621,1,'{"intent":{"id":"bb0sht20crrdzjkq","agent":"bot","server":"desk","tool":"order","identity":"53df3520a2bb6208d2265e20b0eadfb571b8ccdece3a29657bdbdae91d703e62","arguments":"b93f1ee4d8e114819fe330a07cfeb7ee880f14cbcd999fae42f5651453e6b69b","named":false,"class":"idempotent","key":"f76cfcb2-b875-4649-bdfd-24113fd2ed59","shown":{"/n":1},"verifiable":false,"repeat_window":{"secs":3600,"nanos":0}},"started_at":"2027-01-02T10:58:11.401231Z","updated_at":"2027-01-02T10:58:11.412621Z","runner":null,"listener":null,"verdict":{"status":"unverified","layer":null,"code":null,"effect":"applied","layers":{"transport":"passed","protocol":"passed","authorization":"passed","execution":"passed","outcome":"unobserved"},"delivery":"answered","attempts":1,"operation":"bb0sht20crrdzjkq","next":"none"},"heard":false,"baseline":"unknown","answered":false,"approval":null,"resolution":null}');
INSERT INTO "operations" VALUES(2,'bb0sj09se8h4ht5d',X'F4413C8D3466E9815940ABA46166ED0B953ED0BF97B85B8E14F9E4FBE7C18571',0,1798891091815169,0,'{"intent":{"id":"bb0sj09se8h4ht5d","agent":"bot","server":"desk","tool":"order","identity":"f4413c8d3466e9815940aba46166ed0b953ed0bf97b85b8e14f9e4fbe7c18571","arguments":"2b2d218301c4e5e338802294dfdd861b30d71e49e08e647a0ce36dc7ad04744c","named":false,"class":"idempotent","key":"1fb88a92-6935-4c19-b135-0d6a656554dd","shown":{"/n":2},"verifiable":false,"repeat_window":{"secs":3600,"nanos":0}},"started_at":"2027-01-02T10:58:11.610099Z","updated_at":"2027-01-02T10:58:11.815169Z","runner":null,"listener":null,"verdict":{"status":"verified","layer":null,"code":null,"effect":"applied","layers":{"transport":"unobserved","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"passed"},"delivery":"unknown","attempts":1,"operation":"bb0sj09se8h4ht5d","verification":{"method":"human","confidence":"high","evidence_time":"2027-01-02T10:58:11.815169Z"},"next":"none"},"heard":false,"baseline":"unknown","answered":false,"approval":null,"resolution":{"applied":true,"by":"ana","reason":"order 2 exists"}}');
INSERT INTO "operations" VALUES(3,'bb0sjb57zv0q80kr',X'C7A001C7E1D030228CC36A2C9D132F74CD2AC709D27628985E0C42CC7880F651',1,NULL,0,'{"intent":{"id":"bb0sjb57zv0q80kr","agent":"bot","server":"desk","tool":"order","identity":"c7a001c7e1d030228cc36a2c9d132f74cd2ac709d27628985e0c42cc7880f651","arguments":"89d84822e642e01d4d49ab0fc747c4a4e92bb10ce810fe9679d6b26a030b7d74","named":false,"class":"idempotent","key":"0dcad3d8-bfe6-4528-b286-62620f0f1ac5","shown":{"/n":3},"verifiable":false,"repeat_window":{"secs":3600,"nanos":0}},"started_at":"2027-01-02T10:58:11.939007Z","updated_at":"2027-01-02T10:58:11.950081Z","runner":null,"listener":null,"verdict":{"status":"uncertain","layer":"transport","code":"connection_lost","effect":"unknown","layers":{"transport":"failed","protocol":"unobserved","authorization":"unobserved","execution":"unobserved","outcome":"unobserved"},"delivery":"unknown","attempts":1,"operation":"bb0sjb57zv0q80kr","cause":"the server `python3` ended (exit status: 0)","next":"check_destination"},"heard":false,"baseline":"unknown","answered":false,"approval":null,"resolution":null}');
INSERT INTO "operations" VALUES(4,'bb0sjfmjmq8grhn6',X'324A749E0DE7D040B1D72D66400B7D056512E439BF73BBAB5B10AC0997796CCF',1,NULL,0,'{"intent":{"id":"bb0sjfmjmq8grhn6","agent":"bot","server":"desk","tool":"order","identity":"324a749e0de7d040b1d72d66400b7d056512e439bf73bbab5b10ac0997796ccf","arguments":"1aa6a6c920bf7261af63cc8e8fe2d4c911687e65f78b7c8ee3d38353359ec31c","named":false,"class":"idempotent","key":"0d40d92d-1300-4785-862c-86eb123ca202","shown":{"/n":4},"verifiable":false,"repeat_window":{"secs":3600,"nanos":0}},"started_at":"2027-01-02T10:58:12.078207Z","updated_at":"2027-01-02T10:58:12.078207Z","runner":"bb0sjbpcgfc9nfrn","listener":null,"verdict":null,"heard":false,"baseline":"unknown","answered":false,"approval":null,"resolution":null}');
INSERT INTO "operations" VALUES(5,'bb0skangx15fjmxj',X'86206427B90F0010DA05A1C128ADC0645CA570BC742A1D4550E0E95B1500361B',0,1798891092951117,1,'{"intent":{"id":"bb0skangx15fjmxj","agent":"bot","server":"desk","tool":"refund","identity":"86206427b90f0010da05a1c128adc0645ca570bc742a1d4550e0e95b1500361b","arguments":"069a1796d66decc75f392a2a295c94000dbe514fdf0b8eebf22d171a328c3ae5","named":false,"class":"write","key":null,"shown":null,"verifiable":false,"repeat_window":{"secs":3600,"nanos":0}},"started_at":"2027-01-02T10:58:12.937645Z","updated_at":"2027-01-02T10:58:12.951117Z","runner":null,"listener":null,"verdict":{"status":"unverified","layer":null,"code":null,"effect":"applied","layers":{"transport":"passed","protocol":"passed","authorization":"passed","execution":"passed","outcome":"unobserved"},"delivery":"answered","attempts":1,"operation":"bb0skangx15fjmxj","approval":{"id":"bb0sjs9pvmgt2gsr"},"next":"none"},"heard":false,"baseline":"unknown","answered":false,"approval":"bb0sjs9pvmgt2gsr","resolution":null}');
CREATE TABLE surecall_state (format BIGINT NOT NULL, digest_key BYTEA NOT NULL);
INSERT INTO "surecall_state" VALUES(1,X'AE249EE5F12CE60D345CC6387802E8C2CECE418DA901D9545FB3C4C4AF154411');
CREATE INDEX operations_by_identity ON operations (identity, seq);
CREATE INDEX operations_open ON operations (seq) WHERE is_open = 1;
CREATE INDEX operations_idle ON operations (idle_from) WHERE idle_from IS NOT NULL;
CREATE INDEX event_batches_by_time ON event_batches (last_at, first_at, seq);
CREATE INDEX incidents_by_life ON incidents (live_until);
CREATE INDEX incidents_by_touch ON incidents (touched_at);
CREATE INDEX incidents_by_due ON incidents (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX notices_owed ON notices (receiver, subject, seq) WHERE due_at IS NOT NULL;
CREATE INDEX approvals_by_subject ON approvals (subject, seq);
CREATE INDEX approvals_by_tool ON approvals (server, tool, seq);
CREATE INDEX approvals_by_state ON approvals (state, agent);
CREATE INDEX approvals_by_time ON approvals (made_at);
CREATE INDEX approvals_due ON approvals (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX approvals_idle ON approvals (idle_from) WHERE idle_from IS NOT NULL;
CREATE INDEX approvals_to_notify ON approvals (seq) WHERE needs_notice = 1;
CREATE INDEX approvals_to_review ON approvals (seq) WHERE awaits_review = 1;
CREATE INDEX approval_audit_by_request ON approval_audit (request, id);
CREATE INDEX approval_audit_by_operation ON approval_audit (operation, id) WHERE operation IS NOT NULL;
CREATE INDEX approval_audit_runs ON approval_audit (made_at) WHERE operation IS NOT NULL;
COMMIT;

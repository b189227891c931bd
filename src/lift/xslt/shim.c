/* The part of the binding to libxml2 and libxslt that needs C: variadic callbacks, macros, and the fields
 * of contexts whose layout differs between versions. ffi.rs declares everything that is not static. */

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <libexslt/exslt.h>
#include <libxml/SAX2.h>
#include <libxml/parser.h>
#include <libxml/parserInternals.h>
#include <libxml/xmlschemas.h>
#include <libxml/xmlschemastypes.h>
#include <libxml/xpathInternals.h>
#include <libxslt/extensions.h>
#include <libxslt/security.h>
#include <libxslt/transform.h>
#include <libxslt/xsltutils.h>

#if LIBXML_VERSION >= 21200
typedef const xmlError *error_ptr;
#else
typedef xmlError *error_ptr;
#endif

#define TW_NAMESPACE BAD_CAST "urn:triplewire:"
#define TW_SCHEME "mapping:"
#define MOST_ARGUMENTS 16
#define MOST_NAMESPACES 1024
#define LONGEST_NAMESPACE 2048

/* As `report` in host.rs. */
enum { TW_ERROR, TW_MESSAGE, TW_TEXT, TW_REFUSED, TW_TOO_DEEP, TW_TOO_MUCH };

/* What Rust does for C. Each function takes the `host` that was given to tw_enter. */
typedef struct {
    void (*report)(void *host, int kind, const char *text, const char *file, int line, int column);
    const char *(*read)(void *host, const char *url, int *length);
    /* Gives a string, or else null and a truth value, or else null and -1. */
    const char *(*call)(void *host, const char *name, xmlChar **arguments, int count, int *truth);
} tw_callbacks;

static tw_callbacks rust;
static xsltSecurityPrefsPtr security;
static _Thread_local void *host;

/* Errors */

static void report(int kind, const char *text, const char *file, int line, int column) {
    if (host) rust.report(host, kind, text, file, line, column);
}

static void report_formatted(int kind, const char *format, va_list arguments) {
    char text[1024];
    vsnprintf(text, sizeof text, format, arguments);
    report(kind, text, NULL, 0, 0);
}

static void on_text(void *unused, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report_formatted(TW_TEXT, format, arguments);
    va_end(arguments);
}

/* libxslt marks a run as failed before it says why, so what it prints until then is an xsl:message. */
static void on_transform_text(void *transform, const char *format, ...) {
    int is_sound = ((xsltTransformContextPtr)transform)->state == XSLT_STATE_OK;
    va_list arguments;
    va_start(arguments, format);
    report_formatted(is_sound ? TW_MESSAGE : TW_TEXT, format, arguments);
    va_end(arguments);
}

static void on_error(void *unused, error_ptr error) {
    /* A namespace need not be a URI, and a DTD's rules are not enforced. */
    if (error->level < XML_ERR_ERROR || error->code == XML_WAR_NS_URI || error->domain == XML_FROM_VALID ||
        error->domain == XML_FROM_DTD)
        return;
    int kind = error->code == XML_ERR_ENTITY_LOOP ? TW_TOO_MUCH : TW_ERROR;
    const char *text = kind == TW_TOO_MUCH ? "its entities refer to themselves, or expand too far" : error->message;
    int is_parser = error->domain == XML_FROM_PARSER || error->domain == XML_FROM_NAMESPACE;
    report(kind, text, error->file, error->line, is_parser ? error->int2 : 0);
}

/* Sends what the libraries say and ask on this thread to `next`. */
void tw_enter(void *next) {
    host = next;
    xmlSetGenericErrorFunc(NULL, next ? on_text : NULL);
    xmlSetStructuredErrorFunc(NULL, next ? on_error : NULL);
}

/* Access: the libraries get the files of the mapping at work, from memory, and nothing else. */

static xmlParserInputPtr load(const char *url, const char *id, xmlParserCtxtPtr parser) {
    int length = 0;
    const char *bytes = host && url ? rust.read(host, url, &length) : NULL;
    if (!bytes && parser && parser->inSubset) {
        /* A DTD that lies elsewhere counts as empty. */
        bytes = " ";
        length = 1;
    }
    if (!bytes) {
        report(TW_REFUSED, url, NULL, 0, 0);
        return NULL;
    }
    xmlParserInputBufferPtr buffer = xmlParserInputBufferCreateMem(bytes, length, XML_CHAR_ENCODING_NONE);
    xmlParserInputPtr input = buffer ? xmlNewIOInputStream(parser, buffer, XML_CHAR_ENCODING_NONE) : NULL;
    if (input) input->filename = (char *)xmlStrdup(BAD_CAST url);
    return input;
}

static int may_read(xsltSecurityPrefsPtr prefs, xsltTransformContextPtr transform, const char *url) {
    if (url && strncmp(url, TW_SCHEME, strlen(TW_SCHEME)) == 0) return 1;
    report(TW_REFUSED, url, NULL, 0, 0);
    return 0;
}

/* The tw: functions */

static void call_function(xmlXPathParserContextPtr parser, int count) {
    xmlChar *arguments[MOST_ARGUMENTS] = {0};
    if (count > MOST_ARGUMENTS) {
        xmlXPathErr(parser, XPATH_INVALID_ARITY);
        return;
    }
    for (int at = count - 1; at >= 0; at--) arguments[at] = xmlXPathPopString(parser);
    if (parser->error == XPATH_EXPRESSION_OK) {
        int truth = -1;
        const char *text = rust.call(host, (const char *)parser->context->function, arguments, count, &truth);
        if (text)
            valuePush(parser, xmlXPathNewCString(text));
        else if (truth >= 0)
            valuePush(parser, xmlXPathNewBoolean(truth));
        else
            xmlXPathErr(parser, XPATH_INVALID_ARITY);
    }
    for (int at = 0; at < count; at++) xmlFree(arguments[at]);
}

static void push_initial_node(xmlXPathParserContextPtr parser, int count) {
    valuePush(parser, xmlXPathNewNodeSet(xsltXPathGetTransformContext(parser)->_private));
}

static xmlXPathFunction find_function(void *unused, const xmlChar *name, const xmlChar *uri) {
    int is_ours = xmlStrEqual(uri, TW_NAMESPACE) && xsltExtModuleFunctionLookup(name, uri) == call_function;
    return is_ours ? call_function : NULL;
}

void tw_add_function(const xmlChar *name) { xsltRegisterExtModuleFunction(name, TW_NAMESPACE, call_function); }

/* Returns 0 if the guards could not be set. */
int tw_init(const tw_callbacks *callbacks) {
    rust = *callbacks;
    xmlInitParser();
    xmlSchemaInitTypes();
    xmlSetExternalEntityLoader(load);
    xsltInit();
    xsltSetGenericErrorFunc(NULL, on_text);
    exsltCommonRegister();
    exsltDateRegister();
    exsltDynRegister();
    exsltFuncRegister();
    exsltMathRegister();
    exsltSetsRegister();
    exsltStrRegister();
    xsltRegisterExtModuleFunction(BAD_CAST "initial-node", BAD_CAST "urn:triplewire:start", push_initial_node);

    security = xsltNewSecurityPrefs();
    xsltSetDefaultSecurityPrefs(security);
    return security && !xsltSetSecurityPrefs(security, XSLT_SECPREF_READ_FILE, may_read) &&
           !xsltSetSecurityPrefs(security, XSLT_SECPREF_READ_NETWORK, may_read) &&
           !xsltSetSecurityPrefs(security, XSLT_SECPREF_WRITE_FILE, xsltSecurityForbid) &&
           !xsltSetSecurityPrefs(security, XSLT_SECPREF_CREATE_DIRECTORY, xsltSecurityForbid) &&
           !xsltSetSecurityPrefs(security, XSLT_SECPREF_WRITE_NETWORK, xsltSecurityForbid);
}

/* Parsing */

typedef struct {
    int nesting;
    /* The bytes that attributes may still take. A DTD's defaults can repeat a long one on every element. */
    long long room;
} parse_limits;

static void stop(xmlParserCtxtPtr parser, int kind, const char *text) {
    report(kind, text, NULL, xmlSAX2GetLineNumber(parser), xmlSAX2GetColumnNumber(parser));
    xmlStopParser(parser);
}

static void start_element(void *context, const xmlChar *local, const xmlChar *prefix, const xmlChar *uri,
                          int namespace_count, const xmlChar **namespaces, int attribute_count,
                          int defaulted_count, const xmlChar **attributes) {
    xmlParserCtxtPtr parser = context;
    parse_limits *limits = parser->_private;
    int longest = 0;
    for (int at = 0; at < namespace_count; at++) {
        int length = xmlStrlen(namespaces[2 * at + 1]);
        limits->room -= length + 4;
        if (length > longest) longest = length;
    }
    for (int at = 0; at < attribute_count; at++) limits->room -= attributes[5 * at + 4] - attributes[5 * at + 3] + 4;

    if (parser->nodeNr >= limits->nesting)
        stop(parser, TW_TOO_DEEP, "");
    else if (parser->nsNr > 2 * MOST_NAMESPACES)
        stop(parser, TW_TOO_MUCH, "more than the limit of 1024 namespace declarations are in scope");
    else if (longest > LONGEST_NAMESPACE)
        stop(parser, TW_TOO_MUCH, "a namespace is longer than the limit of 2048 bytes");
    else if (limits->room < 0)
        stop(parser, TW_TOO_MUCH, "its DTD makes its attributes expand too far");
    else
        xmlSAX2StartElementNs(parser, local, prefix, uri, namespace_count, namespaces, attribute_count,
                              defaulted_count, attributes);
}

/* Copies of an entity's elements do not pass through start_element. */
static int is_deeper(xmlNodePtr parent, int levels) {
    for (xmlNodePtr node = parent->children; node; node = node->next)
        if (node->type == XML_ELEMENT_NODE && (levels == 0 || is_deeper(node, levels - 1))) return 1;
    return 0;
}

/* Parses UTF-8, whatever the declaration says. The result is sound only if nothing was reported. */
xmlDocPtr tw_parse(const char *text, int length, int nesting, int declares_entities) {
    xmlParserCtxtPtr parser = xmlNewParserCtxt();
    if (!parser) return NULL;
    parse_limits limits = {nesting, 10LL * length + (1 << 20)};
    parser->_private = &limits;
    parser->sax->startElementNs = start_element;
    parser->sax->externalSubset = NULL;
    int options = XML_PARSE_NOENT | XML_PARSE_DTDATTR | XML_PARSE_NOCDATA | XML_PARSE_NONET |
                  XML_PARSE_IGNORE_ENC | XML_PARSE_BIG_LINES | XML_PARSE_COMPACT;
    /* HUGE allows texts over 10 MB, such as attachments, but turns off the guard on expanding entities. */
    if (!declares_entities) options |= XML_PARSE_HUGE;
    xmlDocPtr doc = xmlCtxtReadMemory(parser, text, length, NULL, NULL, options);
    xmlFreeParserCtxt(parser);
    if (!doc) return NULL;
    if (declares_entities && is_deeper((xmlNodePtr)doc, nesting)) report(TW_TOO_DEEP, "", NULL, 0, 0);
    xmlXPathOrderDocElems(doc);
    return doc;
}

/* Writing */

static void inherit(xmlNodePtr copy, const char *name, xmlChar *value) {
    if (value) xmlSetNsProp(copy, xmlSearchNs(copy->doc, copy, BAD_CAST "xml"), BAD_CAST name, value);
    xmlFree(value);
}

static void make_plain(xmlNodePtr parent) {
    for (xmlNodePtr node = parent->children, next; node; node = next) {
        next = node->next;
        if (node->type == XML_ELEMENT_NODE) {
            make_plain(node);
        } else if (node->type == XML_CDATA_SECTION_NODE) {
            node->type = XML_TEXT_NODE;
        } else if (node->type != XML_TEXT_NODE) {
            xmlUnlinkNode(node);
            xmlFreeNode(node);
        }
    }
}

/* An element as a document of its own, with the namespaces, language and base that are in scope. */
xmlBufferPtr tw_standalone(xmlNodePtr element, int is_plain) {
    xmlDocPtr doc = xmlNewDoc(NULL);
    xmlNodePtr copy = doc ? xmlDocCopyNode(element, doc, 1) : NULL;
    xmlBufferPtr buffer = copy ? xmlBufferCreate() : NULL;
    if (copy) xmlDocSetRootElement(doc, copy);
    if (buffer) {
        /* With no encoding, attributes would get character references for all but ASCII. */
        doc->encoding = xmlStrdup(BAD_CAST "UTF-8");
        /* xmlNewNs declines a prefix that is declared already, so the nearest declaration wins. */
        for (xmlNodePtr above = element->parent; above && above->type == XML_ELEMENT_NODE; above = above->parent)
            for (xmlNsPtr ns = above->nsDef; ns; ns = ns->next) xmlNewNs(copy, ns->href, ns->prefix);
        inherit(copy, "lang", xmlNodeGetLang(element));
        inherit(copy, "base", xmlNodeGetBase(element->doc, element));
        if (is_plain) make_plain(copy);
        xmlBufferSetAllocationScheme(buffer, XML_BUFFER_ALLOC_DOUBLEIT);
        if (xmlNodeDump(buffer, doc, copy, 0, 0) < 0) {
            xmlBufferFree(buffer);
            buffer = NULL;
        }
    }
    xmlFreeDoc(doc);
    return buffer;
}

void tw_free(void *memory) { xmlFree(memory); }

/* XPath */

/* `bindings` holds prefixes and namespaces in turn. */
xmlXPathContextPtr tw_xpath_new(xmlNodePtr node, const xmlChar **bindings, int count) {
    xmlXPathContextPtr xpath = xmlXPathNewContext(node ? node->doc : NULL);
    if (!xpath) return NULL;
    xpath->node = node;
    xpath->contextSize = xpath->proximityPosition = 1;
    xpath->flags |= XML_XPATH_CHECKNS | XML_XPATH_NOVAR;
    xmlXPathRegisterFuncLookup(xpath, find_function, NULL);
    xmlXPathRegisterNs(xpath, BAD_CAST "tw", TW_NAMESPACE);
    for (int at = 0; at + 1 < count; at += 2) xmlXPathRegisterNs(xpath, bindings[at], bindings[at + 1]);
    return xpath;
}

unsigned long *tw_xpath_op_limit(xmlXPathContextPtr xpath) { return &xpath->opLimit; }

/* Gives the number of nodes in a value, or -1 if it is no node set. */
int tw_nodes(xmlXPathObjectPtr value, xmlNodePtr **nodes) {
    if (value->type != XPATH_NODESET) return -1;
    *nodes = value->nodesetval ? value->nodesetval->nodeTab : NULL;
    return value->nodesetval ? value->nodesetval->nodeNr : 0;
}

/* XSLT */

xsltStylesheetPtr tw_stylesheet(const char *text, int length) {
    xmlDocPtr doc = xmlReadMemory(text, length, TW_SCHEME "/", NULL, XSLT_PARSE_OPTIONS);
    xsltStylesheetPtr style = doc ? xsltParseStylesheetDoc(doc) : NULL;
    if (!style) {
        xmlFreeDoc(doc);
    } else if (style->errors) {
        xsltFreeStylesheet(style);
        style = NULL;
    }
    return style;
}

/* Prepares a run that starts at `node`, by way of the template that stylesheet.rs puts in front. */
xsltTransformContextPtr tw_transform_new(xsltStylesheetPtr style, xmlNodePtr node, int depth) {
    /* A new context numbers all elements. tw_parse has done so, and once an item would be quadratic. */
    xmlDocPtr doc = node->doc;
    xmlNodePtr children = doc->children;
    doc->children = NULL;
    xsltTransformContextPtr transform = xsltNewTransformContext(style, doc);
    doc->children = children;
    if (!transform) return NULL;
    transform->_private = node;
    transform->mode = xmlDictLookup(transform->dict, BAD_CAST "start", -1);
    transform->modeURI = xmlDictLookup(transform->dict, BAD_CAST "urn:triplewire:start", -1);
    transform->maxTemplateDepth = depth;
    transform->maxTemplateVars = 10 * depth;
    xsltSetCtxtSecurityPrefs(security, transform);
    xsltSetTransformErrorFunc(transform, transform, on_transform_text);
    return transform;
}

void tw_transform_op_limits(xsltTransformContextPtr transform, unsigned long *limits[2]) {
    limits[0] = &transform->opLimit;
    limits[1] = &transform->xpathCtxt->opLimit;
}

xmlDocPtr tw_transform_run(xsltTransformContextPtr transform) {
    xmlDocPtr source = ((xmlNodePtr)transform->_private)->doc;
    xmlDocPtr result = xsltApplyStylesheetUser(transform->style, source, NULL, NULL, NULL, transform);
    if (transform->state == XSLT_STATE_OK) return result;
    xmlFreeDoc(result);
    return NULL;
}
